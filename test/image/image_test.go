// Package image checks what goes into the container image, as far as that takes no Docker.
package image

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// COPY keeps the checkout's modes. ssh refuses a config that others may write, and weir's user must be able to read it.
func TestFilesFromTheCheckoutGetAModeOfTheirOwn(t *testing.T) {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	lastStage := string(dockerfile)[strings.LastIndex(string(dockerfile), "\nFROM "):]
	copies := regexp.MustCompile(`(?m)^COPY .*`).FindAllString(lastStage, -1)
	if len(copies) == 0 {
		t.Fatal("the last stage copies nothing")
	}
	for _, line := range copies {
		if !strings.Contains(line, "--from=") && !strings.Contains(line, "--chmod=644 ") {
			t.Errorf("%s: it needs --chmod=644", line)
		}
	}
}

func TestAzureDevOpsHasTheHostKeyThatMicrosoftPublishes(t *testing.T) {
	const published = "SHA256:ohD8VZEXGWo6Ez8GSEJQ9WpafgLFsOfLOtGGQCQo6Og"
	for _, host := range []string{"ssh.dev.azure.com", "vs-ssh.visualstudio.com"} {
		found, err := exec.Command("ssh-keygen", "-l", "-F", host, "-f", "../../deploy/image/known_hosts").Output()
		if err != nil || !strings.Contains(string(found), published) {
			t.Errorf("%s: got %q, %v", host, found, err)
		}
	}
}
