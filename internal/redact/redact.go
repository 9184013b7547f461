// Package redact takes secrets out of text that others wrote, such as an error
// from git or the API server.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"iter"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Mask stands in for a secret.
const Mask = "***"

// shortSecret is the length below which a secret is masked only as a whole
// word: masking every "1" or "on" would leave nothing to read.
const shortSecret = 5

// Secrets are values that must never be shown.
type Secrets []string

// Redact is for text that may quote a secret in any way. It masks what Values does, a secret that has been folded,
// escaped or cut short, and the credentials of any HTTP URL.
func (s Secrets) Redact(text string) string {
	if len(s) == 0 {
		return URLs(text)
	}
	hidden := s.findExact(text)
	s.findAltered(text, hidden)
	for _, match := range urlCredentials.FindAllStringSubmatchIndex(text, -1) {
		hidden.add(match[3], match[1]-len("@"))
	}
	return hidden.mask(text)
}

// Values masks each whole secret, and each line of one, in all the usual encodings.
func (s Secrets) Values(text string) string {
	if len(s) == 0 {
		return text
	}
	return s.findExact(text).mask(text)
}

// marks says of each byte of a text whether it is secret. All are found before any is masked, or a secret
// that holds another would be left half visible.
type marks []bool

func (m marks) add(start, end int) {
	for i := start; i < end; i++ {
		m[i] = true
	}
}

func (m marks) mask(text string) string {
	var b strings.Builder
	for i, secret := range m {
		if !secret {
			b.WriteByte(text[i])
		} else if i == 0 || !m[i-1] {
			b.WriteString(Mask)
		}
	}
	return b.String()
}

func (s Secrets) findExact(text string) marks {
	hidden := make(marks, len(text))
	for _, secret := range s {
		for _, form := range spellings(secret) {
			for start, end := range occurrences(text, form) {
				if len(form) >= shortSecret || !inWord(text, start-1) && !inWord(text, end) {
					hidden.add(start, end)
				}
			}
		}
	}
	return hidden
}

// occurrences gives the start and the end of each place where text has part.
func occurrences(text, part string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for from := 0; part != ""; {
			i := strings.Index(text[from:], part)
			if i < 0 || !yield(from+i, from+i+len(part)) {
				return
			}
			from += i + len(part)
		}
	}
}

func spellings(secret string) []string {
	if strings.TrimSpace(secret) == "" {
		return nil
	}
	quoted := strconv.Quote(secret)
	asJSON, _ := json.Marshal(secret) // a string always encodes
	forms := []string{
		secret, quoted[1 : len(quoted)-1], string(asJSON[1 : len(asJSON)-1]),
		url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String(),
		base64.StdEncoding.EncodeToString([]byte(secret)),
	}
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= shortSecret || line == strings.TrimSpace(secret) {
			forms = append(forms, line)
		}
	}
	return forms
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}

// A user with no password is masked too: hosts accept a token in its place.
var urlCredentials = regexp.MustCompile(`(?i)(https?://)[^/\s]+@`)

// URLs masks the user and password of every HTTP URL in text.
func URLs(text string) string {
	return urlCredentials.ReplaceAllString(text, "${1}"+Mask+"@")
}
