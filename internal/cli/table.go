package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// alignedTo is table for rows that come in batches. It widens the columns as far as each batch needs.
func alignedTo(widths *[]int, rows [][]string) []string {
	spacer := make([]string, len(rows[0]))
	if *widths == nil {
		*widths = make([]int, len(spacer))
	}
	for i := range spacer {
		for _, r := range rows {
			(*widths)[i] = max((*widths)[i], len([]rune(r[i])))
		}
		spacer[i] = strings.Repeat("-", (*widths)[i])
	}
	return table(append(rows, spacer))[:len(rows)]
}

// table aligns cells, which may hold untrusted text, and gives a line for each row.
func table(rows [][]string) []string {
	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.NewReplacer("\t", " ", "\n", " ").Replace(printable(cell))
		}
		_, _ = fmt.Fprintln(writer, strings.Join(row, "\t")) // it writes to memory
	}
	_ = writer.Flush()
	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}
