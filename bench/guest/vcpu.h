/* SPDX-License-Identifier: GPL-2.0 */
/* What the VMM and its guest agree on. */
#ifndef VCPU_H
#define VCPU_H

/* Addresses with no memory behind them. The guest reads an order from the first. */
#define PORT_ORDER	0x10000
#define PORT_ANSWER	0x10008

/* Fill the buffer, and leave it recording. */
#define ORDER_RECORD	-1
/* Answer with the BRBINF register of record 63. */
#define ORDER_LAST	-2
/* Any other order is a number of hypercalls to make. */

#endif
