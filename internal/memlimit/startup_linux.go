package memlimit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

// ReleaseStartupPages unmaps the pages of the program's own file. To start, a process runs the initialisers of every
// library, which maps tens of megabytes that it never uses again. The pages that it does use come back from the page cache.
func ReleaseStartupPages() {
	program, errProgram := os.Executable()
	smaps, errMaps := os.ReadFile("/proc/self/smaps")
	if errProgram != nil || errMaps != nil {
		return // The pages stay until the kernel needs the room.
	}
	for _, m := range cleanMappings(string(smaps), program) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings finds the mappings of a file that are read-only, and have no page that differs from the file's.
func cleanMappings(smaps, file string) []mapping {
	var clean []mapping
	var current *mapping
	for line := range strings.Lines(smaps) {
		var m mapping
		var permissions string
		_, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &permissions)
		switch {
		case err == nil && strings.HasPrefix(permissions, "r-") && strings.HasSuffix(line, " "+file+"\n"):
			current = &m
		case err == nil:
			current = nil
		case current != nil && slices.Equal(strings.Fields(line), []string{"Anonymous:", "0", "kB"}):
			clean = append(clean, *current)
		}
	}
	return clean
}
