package redact

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
)

const (
	// pieceLength is the shortest piece of a secret that counts wherever it stands. A shorter one is likely to be chance.
	pieceLength = 8
	// longName is the length from which a piece is masked even if it reads like a name.
	longName = 24
	// shortestCut and longestCut bound the beginnings and ends of secrets that are looked for beside an ellipsis.
	shortestCut, longestCut = 3, 16
)

// findAltered marks the secrets that text has in a form that findExact misses. It compares both in their flat form.
func (s Secrets) findAltered(text string, hidden marks) {
	page := flattenText(text)
	found := newPieces(page.flat)
	for _, secret := range s {
		flat := flatten(secret)
		if flat == "" {
			continue
		}
		found.add(flat)
		for _, encoded := range base64Forms(secret) {
			found.add(encoded)
		}
		for _, form := range append(byteForms(secret), flat) {
			for start, end := range occurrences(page.flat, form) {
				if page.breaksAt(start) && page.breaksAt(end) {
					page.hide(hidden, start, end)
				}
			}
		}
	}
	found.hideRuns(page, hidden)
	found.hideCuts(page, hidden)
}

// base64Forms are the three ways in which a secret reads inside a longer encoded text.
func base64Forms(secret string) []string {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return []string{encode(secret), encode("." + secret)[2:], encode(".." + secret)[3:]}
}

// byteForms are how Go prints a Secret's bytes, with %v and with %x.
func byteForms(secret string) []string {
	forms := []string{flatten(fmt.Sprintf("%d", []byte(secret)))}
	if len(secret) >= shortSecret {
		forms = append(forms, hex.EncodeToString([]byte(secret)))
	}
	return forms
}

// pieces finds what a text has in common with some secrets, in time that is linear in both.
type pieces struct {
	// shared has each piece of the text, and whether a secret has it too.
	shared map[string]bool
	// heads and tails are the beginnings and the ends of the secrets.
	heads, tails map[string]bool
}

func newPieces(text string) pieces {
	p := pieces{shared: map[string]bool{}, heads: map[string]bool{}, tails: map[string]bool{}}
	for i := 0; i+pieceLength <= len(text); i++ {
		p.shared[text[i:i+pieceLength]] = false
	}
	return p
}

func (p pieces) add(secret string) {
	for i := 0; i+pieceLength <= len(secret); i++ {
		piece := secret[i : i+pieceLength]
		if _, inText := p.shared[piece]; inText {
			p.shared[piece] = true
		}
	}
	for n := shortestCut; n <= min(longestCut, len(secret)); n++ {
		p.heads[secret[:n]], p.tails[secret[len(secret)-n:]] = true, true
	}
}

// hideRuns hides the stretches that are made of shared pieces.
func (p pieces) hideRuns(page flatText, hidden marks) {
	start, end := 0, 0
	finish := func() {
		if start < end && p.revealing(page.flat[start:end]) {
			page.hide(hidden, start, end)
		}
	}
	for i := 0; i+pieceLength <= len(page.flat); i++ {
		if !p.shared[page.flat[i:i+pieceLength]] {
			continue
		}
		if i > end {
			finish()
			start = i
		}
		end = i + pieceLength
	}
	finish()
}

var (
	nameLike = regexp.MustCompile(`^[-a-z./:_,=@]*$`)
	letter   = regexp.MustCompile(`[a-z]`)
)

// revealing reports whether a shared stretch gives a secret away. Words and names from the middle of a secret do not:
// a URL or a config file in a Secret names the very hosts and objects that an error must be able to name.
func (p pieces) revealing(run string) bool {
	if len(run) >= longName || !nameLike.MatchString(run) {
		return true
	}
	atAnEnd := p.heads[run[:pieceLength]] || p.tails[run[len(run)-pieceLength:]]
	return atAnEnd && len(letter.FindAllString(run, -1)) >= pieceLength // "https://" has too few letters.
}

var ellipsis = regexp.MustCompile(`\.\.\.|…`)

// hideCuts hides the beginning of a secret before an ellipsis, and the end of one after it.
func (p pieces) hideCuts(page flatText, hidden marks) {
	for _, dots := range ellipsis.FindAllStringIndex(page.flat, -1) {
		for n := shortestCut; n <= longestCut; n++ {
			start, end := dots[0]-n, dots[1]+n
			if start >= 0 && p.heads[page.flat[start:dots[0]]] && page.breaksAt(start) {
				page.hide(hidden, start, dots[0])
			}
			if end <= len(page.flat) && p.tails[page.flat[dots[1]:end]] && page.breaksAt(end) {
				page.hide(hidden, dots[1], end)
			}
		}
	}
}
