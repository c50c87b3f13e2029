/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Marks the phases of a real-time loop for dovetrace, with no system call.
 *
 *	dovetrace_attach();			// once in each thread, before its loop
 *	for (;;) {
 *		wait_for_the_next_cycle();
 *		dovetrace_mark("read");		// lasts until the next mark
 *		...
 *		dovetrace_mark("control");	// lasts until the cycle ends
 *		dovetrace_begin("solver");	// nests
 *		...
 *		dovetrace_end();
 *	}
 *
 * A mark reads CLOCK_MONOTONIC through the vDSO and stores into the thread's
 * own ring, which the agent reads if one runs. It never waits: the oldest
 * marks are overwritten. In a thread that has not attached it does nothing.
 * Do not mark in a signal handler. The agent looks for new rings every 50 ms,
 * and misses one that is gone by then.
 *
 * The program must be in the agent's PID and time namespaces, and see its
 * /dev/shm. Under the I-pipe, libcobalt's clock is not the kernel's: use
 * xnftrace_printf() there.
 *
 * This is C99 or C++, for GCC or Clang. With -std=c99 or the like, define
 * _DEFAULT_SOURCE. Before glibc 2.34, link with -pthread.
 */
#ifndef DOVETRACE_H
#define DOVETRACE_H

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/*
 * Version 1 of the ring, in the machine's byte order. It is a memfd named
 * dovetrace-marks.STAMP, so it goes with the process. The agent finds it by an
 * empty file, /dev/shm/dovetrace-marks.TID.FD.STAMP, and never maps it.
 */
#define DOVETRACE_RING_VERSION 1
#define DOVETRACE_RING_MARKS 8192

struct dovetrace_entry {
	uint64_t ns;
	char kind;	/* 'M', 'B' or 'E' */
#if __GNUC__ >= 8
	__attribute__((nonstring))
#endif
	char name[31];	/* ends at a NUL, if it has one */
};

struct dovetrace_ring {
	uint32_t version;
	uint32_t cpu;	/* where the thread ran as it attached */
	uint32_t head;	/* how many marks were made, modulo 2^32 */
	int32_t fd;	/* this and the path are the program's own */
	char path[112];
	struct dovetrace_entry entries[DOVETRACE_RING_MARKS];
};

/* Weak, so that all files that include this share one. */
extern __thread struct dovetrace_ring *dovetrace_ring_v1;
__attribute__((weak)) __thread struct dovetrace_ring *dovetrace_ring_v1;

static inline uint64_t dovetrace_now_(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static inline void dovetrace_store_(char kind, const char *name)
{
	struct dovetrace_ring *ring = dovetrace_ring_v1;
	struct dovetrace_entry *entry;

	if (!ring)
		return;
	entry = &ring->entries[ring->head % DOVETRACE_RING_MARKS];
	entry->ns = dovetrace_now_();
	entry->kind = kind;
	/* GCC would warn that a name in a longer array may be cut short, which is meant. */
	if (!__builtin_constant_p(name[0]))
		__asm__("" : "+r"(name));
	strncpy(entry->name, name, sizeof(entry->name));
	__atomic_store_n(&ring->head, ring->head + 1, __ATOMIC_RELEASE);
}

/* Ends the current phase and begins another. A name has up to 31 bytes. */
static inline void dovetrace_mark(const char *name)
{
	dovetrace_store_('M', name);
}

/* Begins a phase inside the current one. */
static inline void dovetrace_begin(const char *name)
{
	dovetrace_store_('B', name);
}

/* Ends the current phase. */
static inline void dovetrace_end(void)
{
	dovetrace_store_('E', "");
}

/* Also runs in the child of a fork(), which must not write to its parent's ring. */
static inline void dovetrace_forget_(void)
{
	dovetrace_ring_v1 = NULL;
}

/* Removes the empty files of threads that ended without detaching. */
static inline void dovetrace_sweep_(void)
{
	DIR *folder = opendir("/dev/shm");
	const struct dirent *file;

	if (!folder)
		return;
	while ((file = readdir(folder))) {
		char path[48];
		int tid, fd;

		if (sscanf(file->d_name, "dovetrace-marks.%9d.%9d.", &tid, &fd) != 2)
			continue;
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, fd);
		if (access(path, F_OK) && errno == ENOENT)
			unlinkat(dirfd(folder), file->d_name, 0);
	}
	closedir(folder);
}

/* Frees the calling thread's ring. A thread that lasts as long as its process need not. */
static inline void dovetrace_detach(void)
{
	struct dovetrace_ring *ring = dovetrace_ring_v1;

	if (!ring)
		return;
	dovetrace_forget_();
	unlink(ring->path);
	close(ring->fd);
	munmap(ring, sizeof(*ring));
}

/*
 * Gives the calling thread a ring of 320 KiB. This makes system calls, so call
 * it before the real-time work, once the thread is on its CPU. It gives 0, or
 * a negative errno: the thread's marks then do nothing.
 */
static inline int dovetrace_attach(void)
{
	const unsigned long long stamp = dovetrace_now_();
	void *memory = MAP_FAILED;
	struct dovetrace_ring *ring;
	char name[48];
	int fd, error;

	if (dovetrace_ring_v1)
		return 0;
	dovetrace_sweep_();
	snprintf(name, sizeof(name), "dovetrace-marks.%llu", stamp);
	fd = (int)syscall(SYS_memfd_create, name, 1 /* MFD_CLOEXEC */);
	if (fd < 0)
		return -errno;
	if (!ftruncate(fd, sizeof(*ring)))
		memory = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) {
		error = errno;
		close(fd);
		return -error;
	}

	/* No mark may fault on a page, or be the first to call into the C library. */
	ring = (struct dovetrace_ring *)memset(memory, 0, sizeof(*ring));
	mlock(ring, sizeof(*ring));
	dovetrace_ring_v1 = ring;
	dovetrace_mark(name);
	ring->head = 0;

	ring->version = DOVETRACE_RING_VERSION;
	ring->fd = fd;
	syscall(SYS_getcpu, &ring->cpu, NULL, NULL);
	snprintf(ring->path, sizeof(ring->path), "/dev/shm/dovetrace-marks.%ld.%d.%llu",
		 syscall(SYS_gettid), fd, stamp);
	fd = open(ring->path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	error = fd < 0 ? errno : pthread_atfork(NULL, NULL, dovetrace_forget_);
	if (fd >= 0)
		close(fd);
	if (error)
		dovetrace_detach();
	return -error;
}

#endif
