/* A preload that makes every file system look like NFS. */
#include <linux/magic.h>
#include <sys/vfs.h>

int fstatfs(int descriptor, struct statfs *status)
{
    (void)descriptor;
    *status = (struct statfs){.f_type = NFS_SUPER_MAGIC};
    return 0;
}
