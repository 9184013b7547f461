package delivery

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

func windows(t *testing.T, text string) []Window {
	t.Helper()
	if text == "" {
		return nil
	}
	parsed, err := ParseWindows(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04 Z07", text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

// In 2027, Berlin's clocks go from 02:00 to 03:00 on 28 March, and from 03:00 back to 02:00 on 31 October.
func TestWhenAClosedWindowOpens(t *testing.T) {
	const (
		weekend = "0 17 * * fri for 63h in Europe/Berlin"
		office  = "0 9 * * mon-fri for 8h in Europe/Berlin"
		night   = "30 2 * * * for 1h in Europe/Berlin"
		brief   = "0 2 * * * for 30m in Europe/Berlin"
	)
	for name, c := range map[string]struct{ allow, deny, now, opens string }{
		"before a deny window":            {deny: weekend, now: "2027-01-08 16:59 +01", opens: "is open"},
		"at its start":                    {deny: weekend, now: "2027-01-08 17:00 +01", opens: "2027-01-11 08:00 +01"},
		"at its end":                      {deny: weekend, now: "2027-01-11 08:00 +01", opens: "is open"},
		"a weekend that is an hour short": {deny: weekend, now: "2027-03-26 18:00 +01", opens: "2027-03-29 08:00 +02"},
		"a weekend that is an hour long":  {deny: weekend, now: "2027-10-29 18:00 +02", opens: "2027-11-01 08:00 +01"},
		"the extra hour of that":          {deny: weekend, now: "2027-11-01 07:30 +01", opens: "2027-11-01 08:00 +01"},
		"a start that the clocks skip":    {deny: night, now: "2027-03-28 03:00 +02", opens: "2027-03-28 03:30 +02"},
		"waiting for such a start":        {allow: night, now: "2027-03-28 01:00 +01", opens: "2027-03-28 03:00 +02"},
		"a window that is skipped whole":  {allow: brief, now: "2027-03-28 01:00 +01", opens: "2027-03-29 02:00 +02"},
		"a window that comes twice":       {allow: brief, now: "2027-10-31 02:40 +02", opens: "2027-10-31 02:00 +01"},
		"in an allow window":              {allow: office, now: "2027-01-08 09:00 +01", opens: "is open"},
		"outside it, over a change":       {allow: office, now: "2027-03-26 17:00 +01", opens: "2027-03-29 09:00 +02"},
		"in either of two":                {allow: office + "; " + night, now: "2027-01-09 02:45 +01", opens: "is open"},
		"deny overrules allow":            {allow: office, deny: "0 12 * * * for 24h\n", now: "2027-01-08 10:00 +01", opens: "never"},
		"one after another":               {deny: weekend + ";0 7 * * mon for 2h", now: "2027-01-09 12:00 +01", opens: "2027-01-11 09:00 Z"},
		"half an hour of summer time":     {deny: "0 1 * * * for 3h in Australia/Lord_Howe", now: "2027-10-02 15:00 Z", opens: "2027-10-02 17:00 Z"},
	} {
		gate := Gate{Policy: Policy{Windows: []Windows{{windows(t, c.allow), windows(t, c.deny)}}}, Now: instant(t, c.now)}
		switch opens := gate.Opens(); {
		case c.opens == "is open" && opens.Equal(gate.Now), c.opens == "never" && opens.IsZero():
		case !strings.HasPrefix(c.opens, "2") || !opens.Equal(instant(t, c.opens)):
			t.Errorf("%s: got %v, want %s", name, opens, c.opens)
		}
	}
}

func TestFreezeThatEndsInAClosedWindowOpensWithThat(t *testing.T) {
	weekends := Windows{Deny: windows(t, "0 17 * * fri for 63h")}
	gate := Gate{Policy: Policy{Windows: []Windows{weekends}}, Now: instant(t, "2027-01-08 12:00 Z")}
	gate.Controls.Freeze = status.Freeze{Note: status.Note{Since: gate.Now}, Until: instant(t, "2027-01-08 18:00 Z")}
	if opens := gate.Opens(); !opens.Equal(instant(t, "2027-01-11 08:00 Z")) {
		t.Errorf("got %v", opens)
	}
}

func TestBadWindowSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("0 0 * * * for 1d;", 51): "more than 50",
		" ; ":                                   "names no window",
		"weekends":                              "is not a window such as",
		"TZ=Asia/Tokyo * * * * for 1h":          "is not a window such as",
		"0 17 * * for 1h":                       "minute, hour, day, month and weekday",
		"0 25 * * * for 1h":                     "above maximum",
		"0 0 30 2 * for 1h":                     "no day that exists",
		"0 17 * * * for -1h":                    "the length",
		"0 17 * * * for 1h in Berlin":           `the zone "Berlin"`,
		"0 17 * * * for 1h in Local":            `the zone "Local"`,
	} {
		if _, err := ParseWindows(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
