package redact

import (
	"encoding/hex"
	"html"
	"regexp"
	"strconv"
	"strings"
)

// flatText is a text with its escapes decoded, and without what quoting and folding add or change: white space,
// control characters, quotes and backslashes. However a value is quoted, its flat form stays the same.
type flatText struct {
	flat string
	// starts and ends say where in the original each byte of flat came from.
	starts, ends []int
}

func flatten(text string) string {
	var flat []byte
	scan(text, func(c byte, _, _ int) { flat = append(flat, c) })
	return string(flat)
}

func flattenText(text string) flatText {
	var page flatText
	var flat []byte
	scan(text, func(c byte, start, end int) {
		flat = append(flat, c)
		page.starts = append(page.starts, start)
		page.ends = append(page.ends, end)
	})
	page.flat = string(flat)
	return page
}

// hide marks in the original what became a stretch of the flat form.
func (t flatText) hide(hidden marks, start, end int) { hidden.add(t.starts[start], t.ends[end-1]) }

// breaksAt reports whether no word of the original goes on across a place in the flat form.
func (t flatText) breaksAt(i int) bool {
	return !inWord(t.flat, i-1) || !inWord(t.flat, i) || t.ends[i-1] < t.starts[i]
}

// escape matches the escapes of URLs and HTML, and those of Go, JSON and YAML however often they were quoted again.
var escape = regexp.MustCompile(
	`\\+(?:[abfnrtv]|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})|%[[:xdigit:]]{2}|&#?\w{2,6};`)

// scan gives each byte of the flat form, and where it came from.
func scan(text string, keep func(c byte, start, end int)) {
	emit := func(c byte, start, end int) {
		if c > ' ' && !strings.ContainsRune("\"'\\\x7f", rune(c)) {
			keep(c, start, end)
		}
	}
	at := 0
	copyUpTo := func(end int) {
		for ; at < end; at++ {
			emit(text[at], at, at+1)
		}
	}
	for _, match := range escape.FindAllStringIndex(text, -1) {
		copyUpTo(match[0])
		for _, c := range []byte(unescape(text[match[0]:match[1]])) {
			emit(c, match[0], match[1])
		}
		at = match[1]
	}
	copyUpTo(len(text))
}

// unescape gives "" for half of a surrogate pair. The rest of such a secret is found in pieces.
func unescape(sequence string) string {
	switch sequence[0] {
	case '&':
		return html.UnescapeString(sequence)
	case '%':
		decoded, _ := hex.DecodeString(sequence[1:]) // the pattern has checked it
		return string(decoded)
	}
	decoded, _ := strconv.Unquote(`"\` + strings.TrimLeft(sequence, `\`) + `"`)
	return decoded
}
