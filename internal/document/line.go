package document

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
)

// ReadLine reads a file that holds one secret, however it was saved. Its errors never quote the secret.
func ReadLine(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil && strings.Contains(file, "://") {
		return "", errors.New("give the name of a file, and put the URL in that")
	}
	if err != nil {
		return "", err
	}
	data, fault := Decode(data)
	if fault != nil {
		return "", fmt.Errorf("%s %w", file, fault)
	}
	line := strings.TrimSpace(string(data))
	switch {
	case line == "":
		return "", fmt.Errorf("%s is empty", file)
	case strings.Contains(line, "\n"):
		return "", fmt.Errorf("%s has more than one line", file)
	case strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", fmt.Errorf("%s has an invisible character", file)
	default:
		return line, nil
	}
}
