// Package redact takes secrets out of text that others wrote, such as an error
// from git or the API server.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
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

// From masks each secret, in all the usual encodings, and the credentials of any HTTP URL.
func (s Secrets) From(text string) string { return URLs(s.Values(text)) }

// Values masks each secret, in all the usual encodings.
func (s Secrets) Values(text string) string {
	var forms []string
	for _, secret := range s {
		forms = append(forms, spellings(secret)...)
	}
	// Longest first, or a secret that holds another would be left half visible.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, form := range slices.Compact(forms) {
		text = mask(text, form)
	}
	return text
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
		if line = strings.TrimSpace(line); len(line) >= shortSecret || line == strings.TrimSpace(secret) {
			forms = append(forms, line)
		}
	}
	return forms
}

func mask(text, secret string) string {
	if len(secret) >= shortSecret {
		return strings.ReplaceAll(text, secret, Mask)
	}
	var b strings.Builder
	for i := 0; i < len(text); {
		end := i + len(secret)
		if strings.HasPrefix(text[i:], secret) && !inWord(text, i-1) && !inWord(text, end) {
			b.WriteString(Mask)
			i = end
			continue
		}
		b.WriteByte(text[i])
		i++
	}
	return b.String()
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
