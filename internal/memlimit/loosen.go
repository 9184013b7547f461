package memlimit

import (
	"os"
	"runtime/debug"
	"strconv"
)

// Loosen has this process and its children collect less often, unless GOGC says otherwise. It is for a command that makes
// much garbage and ends soon. The memory limits still hold.
func Loosen() {
	const percent = 400
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
		_ = os.Setenv("GOGC", strconv.Itoa(percent)) // The name is valid.
	}
}
