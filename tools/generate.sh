#!/bin/sh
# Writes the files that come from the program itself, under a directory. It runs the weir on the PATH.
set -eu
mkdir -p "$1/deploy" "$1/docs/reference"

{
	echo '# Made by make generate, from the template of weir install.'
	weir install --image registry.example.com/weir:1 --git-url https://git.example.com/ops/fleet.git
} >"$1/deploy/weir.yaml"

commands=$(weir __complete '' 2>/dev/null | cut -f1 | grep -v '^:\|^help$')
{
	printf '# Command reference\n\nThe help of each command, as `make generate` writes it. [Commands](commands.md) has what they share.\n\n'
	printf '```\n%s\n```\n' "$(weir --help)"
	for command in $commands; do
		printf '\n## weir %s\n\n```\n%s\n```\n' "$command" "$(weir "$command" --help)"
	done
} >"$1/docs/reference/cli.md"
