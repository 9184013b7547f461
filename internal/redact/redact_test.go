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
		if got := secrets.Redact(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestSecretsAreMaskedHoweverTheyAreFoldedOrCut(t *testing.T) {
	secrets := Secrets{
		"it's a \"long\" <pass> phrase, with spaces", "Zq81-xK4p-77Tw-mNb3", "ab1\ncd2\nef3", "пароль-да", "pin",
		"postgres://shop:hunter2x@shop-postgresql:5432/orders", "correcthorsebatterystaple",
	}
	for text, want := range map[string]string{
		"v: 'it''s a \"long\" <pass>\n  phrase, with spaces'":         "v: '***'",
		"v: \"it's a \\\"long\\\" <pass> phr\\\n  ase, with spaces\"": `v: "***"`,
		`it's a \\\"long\\\" \\u003cpass\\u003e phrase, with spaces`:  "***",
		"it&#39;s a &#34;long&#34; &lt;pass&gt; phrase, with spaces":  "***",
		"v: |\n  ab1\n  cd2\n  ef3\nnext":                             "v: |\n  ***\nnext",
		`\u043f\u0430\u0440\u043e\u043b\u044c-\u0434\u0430`:           "***",
		`code:\npin\n`:                               `code:\n***\n`,
		"was Zq81-xK4p-7 (cut)":                      "was *** (cut)",
		"was correcthorse (cut)":                     "was *** (cut)",
		"was Zq81... or …mNb3":                       "was ***... or …***",
		"has xK4p-77Tw in it":                        "has *** in it",
		"password hunter2x is weak":                  "password *** is weak",
		"b64 WnE4MS14SzRwLTc3\n  VHctbU5iMw==":       "b64 ***",
		"auth Ym9iOlpxODEteEs0cC03N1R3LW1OYjM=":      "auth Ym9iOl***",
		"map[key:[112 105 110]]":                     "map[key:***]",
		"hex 5a7138312d784b34702d373754772d6d4e6233": "hex ***",

		"statefulset/shop-postgresql is not ready": "statefulset/shop-postgresql is not ready",
		"a spinning top in a long phrase...":       "a spinning top in a long phrase...",
	} {
		if got := secrets.Redact(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
