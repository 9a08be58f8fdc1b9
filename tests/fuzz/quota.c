/* The start of a quota file, whose last byte also chooses the view of `top`. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/quota/quota_file.h"
#include "fuzz/rig.h"

void fuzz(char *input, size_t size)
{
    static const char *const views[] = {"--once", "--json", "--prometheus"};
    if (!size)
        return;
    const char *folder = alloc_text(QUOTA_FOLDER_PREFIX "%u", geteuid());
    const char *path = alloc_text("%s/quota-0", folder);
    mkdir(folder, 0700);
    rig_write(path, input, size);
    int file = open(path, O_RDWR);
    REQUIRE(ftruncate(file, sizeof(struct quota_map)) == 0);
    /* Every slot's owner lives. */
    REQUIRE(fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
    rig_command(
        alloc_text("top %s --state-dir .", views[(uint8_t)input[size - 1] % COUNT_OF(views)]));
    close(file);
}
