// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A reader that does all that it should not. It ends with status 0 if the probe held. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../layout.h"

#define DEVICE "/dev/dovetrace-probe"
#define RECORDS 64

#define EXPECT(condition)                                                                          \
	do {                                                                                       \
		if (!(condition))                                                                  \
			err(1, "line %d: %s", __LINE__, #condition);                               \
	} while (0)
#define EXPECT_ERROR(call, error) EXPECT((intptr_t)(call) == -1 && errno == (error))

static int set_up(int probe, __u64 kinds, __u32 records)
{
	return ioctl(probe, PROBE_SET_UP, &(struct probe_setup){ kinds, records, 0 });
}

static void ask_wrongly(int probe, __u64 kinds)
{
	EXPECT_ERROR(open(DEVICE, O_RDONLY), EBUSY);
	EXPECT_ERROR(ioctl(probe, _IO(0xd7, 99), 0), ENOTTY);
	EXPECT_ERROR(ioctl(probe, PROBE_GET_INFO, NULL), EFAULT);
	EXPECT_ERROR(ioctl(probe, PROBE_SET_UP, NULL), EFAULT);
	EXPECT_ERROR(ioctl(probe, PROBE_SWITCH, 1), EINVAL);
	EXPECT_ERROR(mmap(NULL, 4096, PROT_READ, MAP_SHARED, probe, 0), EINVAL);
	EXPECT_ERROR(set_up(probe, kinds, 0), EINVAL);
	EXPECT_ERROR(set_up(probe, kinds, 100), EINVAL);
	EXPECT_ERROR(set_up(probe, kinds, 1U << 31), ENOMEM);
	EXPECT_ERROR(set_up(probe, ~0ULL, RECORDS), EINVAL);
}

static void scribble(int probe, void *rings, size_t bytes)
{
	int memory = open("/proc/self/mem", O_RDWR), zero = open("/dev/zero", O_RDONLY), status;

	EXPECT_ERROR(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, probe, 0), EPERM);
	EXPECT_ERROR(mmap(NULL, bytes + (1 << 20), PROT_READ, MAP_SHARED, probe, 0), EINVAL);
	EXPECT_ERROR(mprotect(rings, bytes, PROT_READ | PROT_WRITE), EACCES);
	EXPECT_ERROR(pwrite(memory, "junk", 4, (uintptr_t)rings), EIO);
	EXPECT_ERROR(read(zero, rings, bytes), EFAULT);
	if (!fork()) {
		memset(rings, 0xff, bytes);
		_exit(0);
	}
	EXPECT(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

int main(void)
{
	int probe = open(DEVICE, O_RDWR);
	volatile struct probe_ring *ring;
	struct probe_info info;
	size_t bytes;
	void *rings;

	EXPECT(ioctl(probe, PROBE_GET_VERSION, 0) == PROBE_VERSION);
	EXPECT(!ioctl(probe, PROBE_GET_INFO, &info));
	ask_wrongly(probe, info.kinds);
	EXPECT(!set_up(probe, info.kinds, RECORDS));
	EXPECT_ERROR(set_up(probe, info.kinds, RECORDS), EBUSY);

	bytes = info.cpus * (sizeof(struct probe_ring) + RECORDS * sizeof(struct probe_record));
	ring = rings = mmap(NULL, bytes, PROT_READ, MAP_SHARED, probe, 0);
	EXPECT(rings != MAP_FAILED);
	/* Every timer's interrupt now has its stack taken. */
	EXPECT(!ioctl(probe, PROBE_SET_LATE, 0) && !ioctl(probe, PROBE_SWITCH, 1));
	scribble(probe, rings, bytes);

	/* The mapping keeps the rings alive, and they fill with no one reading. */
	close(probe);
	while (ring->head < 4 * RECORDS)
		usleep(1000);
	EXPECT(ring->mask == RECORDS - 1);
	return 0;
}
