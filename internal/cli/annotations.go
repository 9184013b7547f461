package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

var (
	commandText     = strings.NewReplacer("%", "%25", "\n", "%0A")
	commandProperty = strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// annotations gives each problem as a workflow command of GitHub Actions, one to a line. InRepo gives a file's path
// from the repo's root, or "" for one that is elsewhere.
func annotations(problems []object.Problem, inRepo func(file string) string) string {
	var b strings.Builder
	for _, p := range problems {
		properties := "title=" + commandProperty.Replace(printable(strings.TrimSpace("weir "+p.App+" "+p.ID)))
		message := p.String()
		if file := inRepo(p.File); file != "" {
			properties += fmt.Sprintf(",file=%s,line=%d", commandProperty.Replace(printable(file)), max(p.Line, 1))
			message = p.Message
		}
		message = printable(strings.TrimSpace(message + "\n" + p.Hint))
		fmt.Fprintf(&b, "::%s %s::%s\n", p.Severity, properties, commandText.Replace(message))
	}
	return b.String()
}

// repoPath turns a path from the current directory into one from the repo's root. It gives "" if there is no such file.
func repoPath(file string) string {
	if _, err := os.Lstat(file); err != nil {
		return ""
	}
	dir, err := git.OpenWorkdir([]string{file})
	if err != nil || !dir.IsCheckout() {
		return filepath.ToSlash(file)
	}
	return dir.Paths[0]
}
