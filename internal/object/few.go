package object

import (
	"fmt"
	"strings"
)

// Few is how many names FirstFew shows.
const Few = 3

// FirstFew lists the first of some names for a message, and counts the rest.
func FirstFew(names []string) string {
	if len(names) <= Few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:Few], ", "), len(names)-Few)
}

// Cut keeps the first items for a message, and replaces the rest with one item that counts them.
func Cut(items []string, shown int) []string {
	if len(items) <= shown {
		return items
	}
	return append(items[:shown:shown], fmt.Sprint("and ", len(items)-shown, " more"))
}
