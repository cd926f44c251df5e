/* SPDX-License-Identifier: GPL-2.0 */
/* Reads a perf event's ring buffer. KVM's selftests use this too, so it stands alone. */
#ifndef BRBE_PERF_RING_H
#define BRBE_PERF_RING_H

#include <assert.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct ring {
	struct perf_event_mmap_page *page;	/* NULL unless it is mapped */
	uint64_t next;				/* the position of the first unread record */
};

/* @flags are more of mmap()'s. Returns false and sets errno if the kernel refuses. */
static inline bool ring_map(struct ring *ring, int fd, size_t bytes, int flags)
{
	void *page = mmap(NULL, getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED | flags,
			  fd, 0);

	*ring = (struct ring){ .page = page == MAP_FAILED ? NULL : page };
	return ring->page;
}

static inline void ring_unmap(struct ring *ring)
{
	if (ring->page)
		munmap(ring->page, ring->page->data_offset + ring->page->data_size);
	ring->page = NULL;
}

static inline const char *ring_data(const struct ring *ring)
{
	return (char *)ring->page + ring->page->data_offset;
}

static inline uint64_t ring_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

/*
 * Returns the next record before @head, or NULL. It lasts until ring_release(),
 * or, if it wraps around the ring's end, until the next call.
 */
static inline const void *ring_next(struct ring *ring, uint64_t head)
{
	size_t start = ring->next % ring->page->data_size, room = ring->page->data_size - start;
	const struct perf_event_header *header = (const void *)(ring_data(ring) + start);
	static uint64_t joined[512];

	if (ring->next >= head)
		return NULL;
	assert(header->size && header->size <= sizeof(joined));
	ring->next += header->size;
	if (header->size <= room)
		return header;

	memcpy(joined, header, room);
	memcpy((char *)joined + room, ring_data(ring), header->size - room);
	return joined;
}

/* Lets the kernel overwrite what has been read. A full ring only loses samples. */
static inline void ring_release(struct ring *ring)
{
	__atomic_store_n(&ring->page->data_tail, ring->next, __ATOMIC_RELEASE);
}

#endif
