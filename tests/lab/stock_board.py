"""An emulated board with Debian 13 as a board's image has it: systemd, AppArmor, and nothing of ours."""

from tests.lab.emulated_board import EmulatedBoard

NAME = "lab-stock"
# Under emulation, udev outlasts systemd's patience.
KERNEL_ARGUMENTS = "root=/dev/vda rw console=ttyS0 systemd.default_device_timeout_sec=900"


class StockBoard(EmulatedBoard):
    recipe, user = "stock", "pi"
    niceness = -15  # with less than a whole core, systemd gives up on its own services

    def _machine(self):
        image = self.settings["image"]
        return (
            *("qemu-system-x86_64", "-cpu", "qemu64,svm=off", "-device", "virtio-rng-pci"),
            *("-kernel", f"{image}/kernel", "-initrd", f"{image}/initramfs"),
            *("-append", f"{self._kernel_arguments()} {KERNEL_ARGUMENTS}"),
            *("-drive", f"if=none,id=repository,file={image}/repository,format=raw,readonly=on"),
            *("-device", "virtio-blk-pci,drive=disk", "-device", "virtio-blk-pci,drive=repository"),
            *("-device", "virtio-blk-pci,drive=secrets"),
            *("-device", f"virtio-net-pci,netdev=net,mac={self._mac()},romfile="),
        )
