"""The links between the answer, the claims and the figures. Each link has a link back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sbcvirt.report.answer import Line
from sbcvirt.report.boards import Board
from sbcvirt.report.chapter import Chapter
from sbcvirt.report.claims import Judged, in_order
from sbcvirt.report.gallery import Picture
from sbcvirt.report.tables import names_board

Part = Line | Judged | Picture


class Link(NamedTuple):
    anchor: str
    text: str
    group: str  # the words before a list of such links


class Links:
    """A test leads to the figures of its experiment, and a line of the answer also to their claims."""

    def __init__(self, chapters: Sequence[Chapter], boards: Sequence[Board]) -> None:
        self._chapters = chapters
        self._links: dict[Part, dict[tuple[str, object], Link]] = defaultdict(dict)
        self.anchors: dict[Board | Line, str] = {}
        claims: dict[Picture, list[Judged]] = defaultdict(list)
        for chapter in chapters:
            for claim in chapter.claims:
                for picture in (p for p in chapter.gallery.pictures if p.name in claim.figures):
                    claims[picture].append(claim)
                    self._add(claim, Link(picture.anchor, picture.short_label, "Figures"))
                    self._add(picture, Link(claim.anchor, f"{claim.number} ({claim.verdict})", "Claims"))
        for number, board in enumerate(boards, 1):
            self.anchors[board] = f"answer-{number}"
            for place, line in enumerate(board.lines, 1):
                self.anchors[line] = f"answer-{number}-{place}"
                shown = [p for test in line.tests.to_dict("records") for p in self._figures(board, test)]
                for chapter, picture in shown:
                    self._add(line, Link(picture.anchor, picture.short_label, chapter.notebook.name))
                for chapter, picture in shown:
                    for claim in claims[picture]:
                        self._add(line, Link(claim.anchor, f"claim {claim.number}", chapter.notebook.name))
                    back = Link(self.anchors[line], board.title, "See the answer for")
                    self._add(picture, back, once_for=board)
                    for claim in claims[picture]:
                        self._add(claim, back, once_for=board)

    def of(self, part: Part) -> dict[str, list[Link]]:
        return _grouped(self._links[part].values())

    def of_test(self, board: Board, test: Mapping[str, Any]) -> list[Link]:
        return [Link(p.anchor, p.short_label, "") for _, p in self._figures(board, test)]

    def _figures(self, board: Board, test: Mapping[str, Any]) -> list[tuple[Chapter, Picture]]:
        """A paper's numbers have no experiment. A caption names the boards that its figure shows."""
        wanted = {test["experiment"]} if isinstance(test["experiment"], str) else set()
        return [
            (chapter, picture)
            for chapter in self._chapters
            if test["study"] in chapter.studies
            for picture in chapter.gallery.pictures
            if (picture.experiments & wanted or not (picture.experiments or wanted))
            and names_board(picture.caption, board.name)
        ]

    def _add(self, part: Part, link: Link, once_for: object = None) -> None:
        self._links[part].setdefault((link.group, once_for or link.anchor), link)


def _grouped(links: Iterable[Link]) -> dict[str, list[Link]]:
    groups = defaultdict(list)
    for link in links:
        groups[link.group].append(link)
    return {group: sorted(own, key=lambda link: in_order(link.text)) for group, own in groups.items()}
