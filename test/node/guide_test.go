//go:build node

package node

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// guide has the command lines of a page of the manual that have not been taken yet, by the heading above them.
type guide struct {
	t        *testing.T
	checkout string
	sections map[string][]string
}

func readGuide(t *testing.T, checkout, page string) *guide {
	g := &guide{t, checkout, map[string][]string{}}
	heading, inBlock := "", false
	for line := range strings.Lines(strings.ReplaceAll(readFile(t, filepath.Join(checkout, "docs", page)), "\\\n", "")) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "```"):
			inBlock = !inBlock
		case inBlock && line != "":
			g.sections[heading] = append(g.sections[heading], line)
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		}
	}
	return g
}

// take gives the command lines under a heading, which must be as many as the test knows what to expect of.
func (g *guide) take(heading string, count int) []string {
	g.t.Helper()
	lines := g.sections[heading]
	if len(lines) != count {
		g.t.Fatalf("the manual has %d commands under %q, and the test expects %d: %q", len(lines), heading, count, lines)
	}
	delete(g.sections, heading)
	return lines
}

// finished fails if the page has commands that no test has run.
func (g *guide) finished() {
	g.t.Helper()
	if len(g.sections) > 0 {
		g.t.Errorf("the commands under these headings were not run: %q", slices.Sorted(maps.Keys(g.sections)))
	}
}

func gettingStarted(t *testing.T, checkout string) *guide {
	return readGuide(t, checkout, "getting-started.md")
}

// build follows the first step, which gives the version 1. Any other takes that one's place.
func (n *node) build(g *guide, version string) {
	n.t.Helper()
	n.makeBaseImages(g.checkout)
	for _, line := range g.take("1. Build", 3) {
		line = withVersion(line, version)
		began := time.Now()
		n.in(g.checkout, line)
		n.t.Logf("%s took %s", line, time.Since(began).Round(time.Second))
	}
}

func withVersion(line, version string) string {
	return strings.NewReplacer("VERSION=1", "VERSION="+version, "/weir:1", "/weir:"+version).Replace(line)
}

var deployKey = regexp.MustCompile(`ssh-ed25519 \S+`)

// addDeployKey does what the fourth step says, with what weir install has printed.
func (n *node) addDeployKey(printed string) (key string) {
	n.t.Helper()
	key = deployKey.FindString(printed)
	n.run("echo '" + key + "' >>/run/git/authorized_keys")
	contains(n.t, printed, strings.Fields(n.run("ssh-keygen -lf " + stateDir + "/host-key.pub"))[1])
	return key
}

// openPage runs a command line of weir ui, and gives the address that it has printed.
func (n *node) openPage(line string) (ui *process, address string) {
	n.t.Helper()
	ui = n.start(repoDir, line)
	ui.awaitOutput("until Ctrl-C")
	return ui, regexp.MustCompile(`http://\S+`).FindString(ui.output())
}

// request gives the body of an answer, which must be a success.
func request(method, address string) (string, error) {
	asked, err := http.NewRequest(method, address, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Timeout: patience}).Do(asked)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", address, response.Status, body)
	}
	return string(body), err
}
