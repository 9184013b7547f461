package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stamped is set by tools/build.sh.
var stamped string

// version is otherwise the module's, as the Go toolchain stamped it.
func version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func versionCommand(ui *ui) *cobra.Command {
	command := &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(cobra.NoArgs),
		Run: func(*cobra.Command, []string) {
			if ui.json() {
				writeJSON(ui.out, map[string]string{
					"version": version(), "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH,
				})
				return
			}
			ui.out.line(plain, "weir %s (%s, %s/%s)", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
	ui.bind(command)
	return command
}

func userAgent() string { return "weir/" + version() }
