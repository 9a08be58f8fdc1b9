/* A preload that makes every file system look like NFS. While the file $STALL exists, the server
 * does not answer writes. */
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int fstatfs(int descriptor, struct statfs *status)
{
    (void)descriptor;
    *status = (struct statfs){.f_type = NFS_SUPER_MAGIC};
    return 0;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    for (const char *stall = getenv("STALL"); stall && access(stall, F_OK) == 0;)
        usleep(1000);
    return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}
