#!/bin/bash
# Check Arm BRBE branch types, privilege and cycles
# SPDX-License-Identifier: GPL-2.0

# The dollar signs in single quotes are awk's.
# shellcheck disable=SC2016

shelldir=$(dirname "$0")
# shellcheck source=lib/perf_has_symbol.sh disable=SC1091
. "${shelldir}"/lib/perf_has_symbol.sh

if [ "$(uname -m)" != aarch64 ] ||
   ! grep -qs . /sys/bus/event_source/devices/*/caps/branches; then
	echo "Skip: no PMU has a branch record buffer"
	exit 2
fi

if ! perf record -o- --no-buildid -j any,k -- true > /dev/null 2>&1; then
	echo "Skip: not allowed to record the kernel's branches"
	exit 2
fi

skip_test_missing_symbol brtypes_branches

err=0
dir=$(mktemp -d /tmp/__perf_test.brbe.XXXXX)
trap 'rm -rf "$dir"' EXIT
trap 'exit 1' TERM INT

# record FILTER EVENT WORKLOAD-ARGUMENTS...
# Leaves one line for each entry in $dir/entries: FROM TO PREDICTION CYCLES TYPE
record() {
	local filter=$1 event=$2

	shift 2
	: > "$dir/entries"
	if ! perf record -q -o "$dir/perf.data" --no-buildid -e "$event" -c 10007 -j "$filter" \
		-- perf test -w brtypes "$@"; then
		echo "Recording with $filter [Failed]"
		err=1
		return
	fi
	perf script -i "$dir/perf.data" -F brstacksym | tr -s ' ' '\n' |
		sed 's/+0x[0-9a-f]*//g' |
		awk -F/ 'NF { print $1, $2, $3, $6, $7 == "" ? "none" : $7 }' > "$dir/entries"
}

branches() {
	record "$1" cycles:u 2000
}

exceptions() {
	record "$1" cycles 300 exceptions
}

# expect NAME FOUND WANTED
expect() {
	if [ "$2" = "$3" ]; then
		echo "$1 [Success]"
	else
		echo "$1 [Failed: found '$2' instead of '$3']"
		err=1
	fi
}

# The distinct lines of the input, in order, on one line
set_of() {
	LC_ALL=C sort -u | paste -sd ' '
}

# The distinct results of an awk program, run on the entries
entries() {
	awk "$1" "$dir/entries" | set_of
}

# Each of the TYPES comes from the symbol that is named after it, and no other type from anywhere.
test_filter() {
	local filter=$1 types=$2

	branches "$filter,u,save_type"
	expect "Types of $filter" "$(entries '{ print $5 }')" "$types"
	expect "Sources of $filter" \
		"$(entries 'sub(/^brtypes_/, "", $1) && $1 ~ /^[A-Z]/ {
			print $1 == $5 ? $1 : $1 "=" $5 }')" "$types"
}

# The workload's exceptions, as SYMBOL=TYPE. An interrupt may come from anywhere.
exceptions_taken() {
	entries 'sub(/^brtypes_/, "", $1) && $1 != "end" && ($5 != "IRQ" || $1 == "trap") {
		print $1 "=" $5 }'
}

test_exceptions() {
	local all="ARM64_DEBUG_INST=ARM64_DEBUG_INST FAULT_DATA=FAULT_DATA SYSCALL=SYSCALL trap=IRQ"
	local returns='$2 ~ /^brtypes_(FAULT_DATA|ARM64_DEBUG_INST)$/ { print $2 "=" $5 }'
	local resumed="brtypes_ARM64_DEBUG_INST=ERET brtypes_FAULT_DATA=ERET"

	exceptions any_call,u,k,save_type
	expect "Exceptions under any_call" "$(exceptions_taken)" "$all"
	expect "No return under any_call" "$(entries '$5 ~ /RET$/ { print $5 }')" ""

	exceptions any_ret,u,k,save_type
	expect "Exception returns under any_ret" "$(entries "$returns")" "$resumed"
	expect "Types of any_ret with the kernel" "$(entries '{ print $5 }')" "ERET RET"

	exceptions call,u,k,save_type
	expect "No exception under call" "$(entries '{ print $5 }')" CALL

	exceptions any,u,k,save_type
	expect "Exceptions under any" "$(exceptions_taken)" "$all"
	expect "Exception returns under any" "$(entries "$returns")" "$resumed"
}

# Each entry as FROM>TO:PRIV, with u or k for an address and 0 for none
levels() {
	perf script -i "$dir/perf.data" -D | awk '
		function level(a) { return a ~ /^0+$/ ? "0" : a ~ /^ff/ ? "k" : "u" }
		/^\.\.\.\.\. .* -> / {
			print level($3) ">" level($5) ":" ($NF ~ /^PRIV_/ ? $NF : "none")
		}' | set_of
}

test_privilege() {
	record any,u,priv cycles 200 exceptions
	expect "Levels of u" "$(levels)" "u>u:PRIV_USER"

	record any,k,priv cycles 200 exceptions
	expect "Levels of k" "$(levels)" "0>k:PRIV_KERNEL k>0:none k>k:PRIV_KERNEL"

	record any,u,k,priv cycles 200 exceptions
	expect "Levels of u,k" "$(levels)" \
		"k>k:PRIV_KERNEL k>u:PRIV_USER u>k:PRIV_KERNEL u>u:PRIV_USER"

	branches any,u
	expect "No privilege unless asked for" "$(levels)" "u>u:none"
	expect "No type unless asked for" "$(entries '{ print $5 }')" none
}

# The median of the known cycle counts of the branches from a symbol
cycles_of() {
	awk -v from="$1" '$1 == from && $4 { print $4 }' "$dir/entries" | sort -n |
		awk '{ counts[NR] = $1 } END { print counts[int((NR + 1) / 2)] + 0 }'
}

test_cycles() {
	local slow quick

	branches any,u
	slow=$(cycles_of brtypes_slow)
	quick=$(cycles_of brtypes_COND)
	expect "Cycles after 256 multiplications ($slow) and after none ($quick)" \
		$((slow >= 128 && slow > 4 * quick)) 1
	expect "Prediction flags" "$(entries '{ print $3 ~ /^[MP]$/ ? "set" : $3 }')" set

	# Here the slow code ends in a branch that is filtered out.
	branches cond,u
	expect "Cycles include those of filtered branches" $(($(cycles_of brtypes_COND) >= 128)) 1

	branches any,u,no_cycles,no_flags
	expect "no_cycles and no_flags" "$(entries '{ print $3 $4 }')" -0
}

test_filter any "CALL COND IND IND_CALL RET UNCOND"
test_filter any_call "CALL IND_CALL"
test_filter any_ret RET
test_filter call CALL
test_filter ind_call IND_CALL
test_filter ind_jmp IND
test_filter cond COND
test_filter cond,ind_jmp,any_ret "COND IND RET"
test_exceptions
test_privilege
test_cycles

exit $err
