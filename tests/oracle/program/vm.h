/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ORACLE_VM_H
#define ORACLE_VM_H

#include "tiny_vm.h"

#define RAM_BASE	0x40000000

void create_vm(struct vm *vm, size_t ram_size, const void *code, size_t size);
void save_and_restore(struct vm *vm);

#endif
