/* qemu-user lacks this system call, with which the library reads for its unwinder. A write to a
 * pipe fails on a bad address in the same way. */
#include <sys/uio.h>
#include <unistd.h>

ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
                         const struct iovec *from, unsigned long from_count, unsigned long flags)
{
    int ends[2];
    if (pid != getpid() || flags || pipe(ends) != 0)
        return -1;
    ssize_t size = writev(ends[1], from, (int)from_count);
    if (size > 0)
        size = readv(ends[0], to, (int)to_count);
    close(ends[0]);
    close(ends[1]);
    return size;
}
