package redact

import "testing"

func TestSecretsAreMaskedInEverySpelling(t *testing.T) {
	secrets := Secrets{`p@ss "word"`, "first line\nsecond line", "on", ""}
	for text, want := range map[string]string{
		`got p@ss "word".`:                    "got ***.",
		`got "p@ss \"word\""`:                 `got "***"`,
		"?p=p%40ss+%22word%22":                "?p=***",
		"Basic cEBzcyAid29yZCI=":              "Basic ***",
		"near: second line":                   "near: ***",
		"on one connection":                   "*** one connection",
		"fatal: https://bob:x@example.com/a/": "fatal: https://***@example.com/a/",
		"ssh://git@example.com/a":             "ssh://git@example.com/a",
	} {
		if got := secrets.From(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
