package git

import (
	"context"
	"strconv"
	"strings"
)

// Step is a commit, and its first parent.
type Step struct{ Commit, Parent string }

// Steps lists, from the newest back along the first parents, the commits that changed any of some paths.
// It leaves out a commit that has no parent.
func (m *Mirror) Steps(ctx context.Context, commit string, paths []string, limit int) (steps []Step, err error) {
	args := []string{"rev-list", "--first-parent", "--format=%H %P", "--max-count=" + strconv.Itoa(limit), commit, "--"}
	listing, err := m.run(ctx, literalPaths(), append(args, paths...)...)
	for line := range strings.Lines(listing) {
		if ids := strings.Fields(line); len(ids) > 1 && ids[0] != "commit" {
			steps = append(steps, Step{Commit: ids[0], Parent: ids[1]})
		}
	}
	return steps, err
}

// Messages maps commits to their messages: the step's commit and those that it merges, if they changed any of the paths.
func (m *Mirror) Messages(ctx context.Context, step Step, paths []string) (map[string]string, error) {
	args := []string{
		"log", "--no-show-signature", "--full-history", "--max-count=1000", "-z", "--format=%H %B",
		step.Commit, "^" + step.Parent, "--",
	}
	listing, err := m.run(ctx, literalPaths(), append(args, paths...)...)
	messages := map[string]string{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		if commit, message, found := strings.Cut(entry, " "); found {
			messages[commit] = message
		}
	}
	return messages, err
}

// Mention returns the newest commit up to tip whose message contains a text, or "". The text must be within one line.
func (m *Mirror) Mention(ctx context.Context, tip, text string) (string, error) {
	commit, err := m.run(ctx, newEnvironment(), "rev-list", "--max-count=1", "--fixed-strings", "--grep="+text, tip, "--")
	return strings.TrimSpace(commit), err
}

// Earlier lists, newest first, the first parent of each commit that changed any of the paths.
func (m *Mirror) Earlier(ctx context.Context, commit string, paths []string, limit int) (earlier []string, err error) {
	steps, err := m.Steps(ctx, commit, paths, limit)
	for _, step := range steps {
		earlier = append(earlier, step.Parent)
	}
	return earlier, err
}
