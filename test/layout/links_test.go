package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w\- ]`)
)

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	pages := append(manual(t), "../../README.md", "../../CHANGELOG.md")
	for _, page := range pages {
		for _, target := range linksOf(t, page) {
			file, anchor, _ := strings.Cut(target, "#")
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, file)
			} else if anchor != "" && !slices.Contains(anchorsOf(t, file), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, target)
			}
		}
	}
}

func TestTheContentsHaveEveryPage(t *testing.T) {
	const contents = "../../docs/README.md"
	listed := append(linksOf(t, contents), contents)
	for _, page := range manual(t) {
		if !slices.Contains(listed, page) {
			t.Errorf("%s does not list %s", contents, page)
		}
	}
}

func manual(t *testing.T) (pages []string) {
	t.Helper()
	err := filepath.WalkDir("../../docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("cannot find the manual: %v", err)
	}
	return pages
}

func proseOf(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// linksOf gives each that stays in the repo as a path from this directory, with its anchor.
func linksOf(t *testing.T, page string) (targets []string) {
	t.Helper()
	for _, match := range link.FindAllStringSubmatch(proseOf(t, page), -1) {
		if strings.HasPrefix(match[1], "#") {
			targets = append(targets, page+match[1])
		} else if !strings.Contains(match[1], "://") {
			targets = append(targets, filepath.Join(filepath.Dir(page), match[1]))
		}
	}
	return targets
}

// anchorsOf makes them as GitHub and GitLab do.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(proseOf(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
