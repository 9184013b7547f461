//go:build node

package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// cacheLife bounds how stale Debian's packages get, and how many layers of old builds pile up.
const cacheLife = 7 * 24 * time.Hour

// dockerfile is what a Dockerfile takes from the network.
type dockerfile struct {
	goImage, debianImage, suite string
	packages, modules           []string
}

var dockerfileNeeds = regexp.MustCompile(
	`(?s)^FROM \S+ (golang:\S+) .*go get ([^&]+).*\nFROM (debian:(\w+)-slim)\n.*--no-install-recommends([^&]+)`)

func readDockerfile(checkout string) (dockerfile, error) {
	path := filepath.Join(checkout, "Dockerfile")
	text, err := os.ReadFile(path)
	if err != nil {
		return dockerfile{}, err
	}
	match := dockerfileNeeds.FindStringSubmatch(strings.ReplaceAll(string(text), "\\\n", ""))
	if match == nil {
		return dockerfile{}, fmt.Errorf("%s has changed its shape, so mend dockerfileNeeds in test/node", path)
	}
	return dockerfile{
		goImage: match[1], modules: strings.Fields(match[2]),
		debianImage: match[3], suite: match[4], packages: strings.Fields(match[5]),
	}, nil
}

// prepare fetches all that the builds need, since the namespaces have no route out.
func (m *machine) prepare() error {
	earlier := filepath.Join(m.run, earlierCommit)
	if err := errors.Join(os.Mkdir(earlier, 0o755), os.Mkdir(filepath.Join(m.run, "registry"), 0o755)); err != nil {
		return err
	}
	// The files get the modes of an ordinary clone, since that commit's Dockerfile copies them as they are.
	_, err := m.command(m.checkout, "git", "-c", "tar.umask=022", "archive", "-o", earlier+".tar", earlierCommit)
	if err != nil {
		return fmt.Errorf("the upgrade needs the commit %s, so the clone must not be shallow: %w", earlierCommit, err)
	}
	if _, err := m.command(earlier, "tar", "-xf", earlier+".tar"); err != nil {
		return err
	}

	now, errNow := m.fetchModules(m.checkout)
	then, errThen := m.fetchModules(earlier)
	if err := errors.Join(errNow, errThen); err != nil {
		return err
	}
	if err := m.makeDebian(now.suite, slices.Concat(now.packages, then.packages)); err != nil {
		return err
	}

	for _, name := range []string{"GOROOT", "GOMODCACHE", "GOCACHE"} {
		value, err := m.command(m.checkout, "go", "env", name)
		if err != nil {
			return err
		}
		m.goEnv = append(m.goEnv, name+"="+strings.TrimSpace(value))
	}
	_, err = m.command(m.checkout, "env", "CGO_ENABLED=0",
		"go", "build", "-trimpath", "-tags=node", "-ldflags=-s -w", "-o", m.run, "./test/node/standin")
	return err
}

// fetchModules fills the module cache with what the Dockerfile of a checkout asks for.
func (m *machine) fetchModules(checkout string) (dockerfile, error) {
	needs, err := readDockerfile(checkout)
	if err != nil {
		return needs, err
	}
	scratch, err := os.MkdirTemp(m.run, "modules-")
	if err != nil {
		return needs, err
	}
	if _, err := m.command(scratch, "go", "mod", "init", "generators"); err != nil {
		return needs, err
	}
	if _, err := m.command(scratch, "go", append([]string{"get"}, needs.modules...)...); err != nil {
		return needs, err
	}
	_, err = m.command(checkout, "go", "mod", "download")
	return needs, err
}

// makeDebian starts the cache afresh, unless it is recent and was made for the same packages.
func (m *machine) makeDebian(suite string, packages []string) error {
	script := filepath.Join(m.checkout, "test/node/testdata/debian.sh")
	text, err := os.ReadFile(script)
	if err != nil {
		return err
	}
	args := append([]string{m.cache, suite}, slices.Compact(slices.Sorted(slices.Values(packages)))...)
	stamp := filepath.Join(m.cache, fmt.Sprintf("made-%.8x", sha256.Sum256(fmt.Append(text, args))))
	if made, err := os.Stat(stamp); err == nil && time.Since(made.ModTime()) < cacheLife {
		return nil
	}

	fmt.Println("Making a stand-in for Debian's image in", m.cache)
	stale, err := os.ReadDir(m.cache)
	for _, entry := range stale {
		err = errors.Join(err, os.RemoveAll(filepath.Join(m.cache, entry.Name())))
	}
	if err := errors.Join(err, os.Mkdir(filepath.Join(m.cache, "containers"), 0o755)); err != nil {
		return err
	}
	if _, err := m.command(m.cache, script, args...); err != nil {
		return err
	}
	return os.WriteFile(stamp, nil, 0o644)
}

// command runs a program on the machine itself. When interrupted, the program gets the time to clean up.
func (m *machine) command(dir, program string, args ...string) (string, error) {
	command := exec.CommandContext(m.interrupted, "nice", append([]string{program}, args...)...)
	command.Dir = dir
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGINT) }
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
