// SPDX-License-Identifier: GPL-2.0
/* Programs with no C library, whose very first branch is the workload's. */
#include <elf.h>
#include <unistd.h>

#include "elf_image.h"
#include "util.h"

/* The largest page size */
#define IMAGE_OFFSET	0x10000

void elf_write_a64(int fd, uint64_t address, const void *image, size_t size)
{
	Elf64_Ehdr file = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_EXEC,
		.e_machine = EM_AARCH64,
		.e_version = EV_CURRENT,
		.e_entry = address,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
	};
	Elf64_Phdr segment = {
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_X,
		.p_offset = IMAGE_OFFSET,
		.p_vaddr = address,
		.p_filesz = size,
		.p_memsz = size,
	};

	must(pwrite(fd, &file, sizeof(file), 0));
	must(pwrite(fd, &segment, sizeof(segment), sizeof(file)));
	must(pwrite(fd, image, size, IMAGE_OFFSET));
}

void elf_write_a32(int fd, uint32_t address, const void *image, size_t size)
{
	Elf32_Ehdr file = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_EXEC,
		.e_machine = EM_ARM,
		.e_version = EV_CURRENT,
		.e_entry = address,
		.e_phoff = sizeof(Elf32_Ehdr),
		.e_flags = EF_ARM_EABI_VER5,
		.e_ehsize = sizeof(Elf32_Ehdr),
		.e_phentsize = sizeof(Elf32_Phdr),
		.e_phnum = 1,
	};
	Elf32_Phdr segment = {
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_X,
		.p_offset = IMAGE_OFFSET,
		.p_vaddr = address,
		.p_filesz = size,
		.p_memsz = size,
	};

	must(pwrite(fd, &file, sizeof(file), 0));
	must(pwrite(fd, &segment, sizeof(segment), sizeof(file)));
	must(pwrite(fd, image, size, IMAGE_OFFSET));
}
