// SPDX-License-Identifier: GPL-2.0
/* When kill() fails, print the branches that led there, newest first. */
#include <linux/bpf.h>
#include <linux/perf_event.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

static struct perf_branch_entry entries[64];

SEC("fexit/__arm64_sys_kill")
int why(long *arguments)
{
	/* This comes first, since each branch before it costs an entry. */
	long size = bpf_get_branch_snapshot(entries, sizeof(entries), 0);
	long result = arguments[1];

	if (result >= 0)
		return 0;

	bpf_printk("kill() returned %ld", result);
	for (int i = 0; i < 64 && (long)(i * sizeof(*entries)) < size; i++)
		bpf_printk("%pS -> %pS", entries[i].from, entries[i].to);
	return 0;
}
