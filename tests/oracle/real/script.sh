#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A workload for the oracle: has another shell measure each word of a text, and sorts the answers.
set -euf
folder=$(mktemp -d)
mkfifo "$folder/questions" "$folder/answers"

while read -r word; do
	echo "${#word}"
done <"$folder/questions" >"$folder/answers" &
exec 3>"$folder/questions" 4<"$folder/answers"

for text in BSD Artistic; do
	words=$(head -n 40 "/usr/share/common-licenses/$text" | tr -cs '[:alpha:]' ' ')
	for word in $words; do
		echo "$word" >&3
		read -r length <&4
		echo "$length"
	done >"$folder/lengths"
	commonest=$(sort -n "$folder/lengths" | uniq -c | sort -n | tail -n 1)
	[ -n "$commonest" ]
done

exec 3>&-
wait
rm -r "$folder"
