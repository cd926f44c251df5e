/* SPDX-License-Identifier: GPL-2.0 */
#ifndef BRBE_ELF_IMAGE_H
#define BRBE_ELF_IMAGE_H

#include <stddef.h>
#include <stdint.h>

/* Both write a program that loads @image at @address and starts at its top. */
void elf_write_a64(int fd, uint64_t address, const void *image, size_t size);
void elf_write_a32(int fd, uint32_t address, const void *image, size_t size);

#endif
