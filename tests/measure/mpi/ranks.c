/* Every rank adds its number to a sum, and writes it to one file, from which the first reads all back.
 * ranks die: the last rank is killed while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words) {
    int rank, size, own, sum = 0, neighbours;
    const char *task = count > 1 ? words[1] : "";
    MPI_Comm guest;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &guest);
    MPI_Comm_size(guest, &neighbours);
    own = rank + 1;
    if (!strcmp(task, "die") && own == size) raise(SIGKILL);
    if (!strcmp(task, "file")) {
        MPI_File file;
        MPI_File_open(MPI_COMM_WORLD, "one", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
        MPI_File_write_at(file, rank * sizeof own, &own, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        MPI_Barrier(MPI_COMM_WORLD);
        FILE *whole = fopen("one", "rb");
        while (fread(&own, sizeof own, 1, whole)) sum += own;
    } else {
        MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    if (!rank) printf("sum %d\nneighbours %d\n", sum, neighbours);
    return MPI_Finalize();
}
