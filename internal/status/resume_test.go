package status

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func threeControls() Controls {
	return Controls{
		Suspensions: []Suspension{{Note: Note{Since: noon}}, {Namespace: "shop", Note: Note{Since: noon.Add(time.Second)}}},
		Pin:         Pin{Commit: "4f2a9c1", Note: Note{By: "bo", Since: noon}},
	}
}

func TestResumeEndsOnlyWhatItNames(t *testing.T) {
	const all, shop, pin = "suspended;", "namespace shop is suspended;", "4f2a9c1"
	names := func(c Controls) (text string) {
		for _, s := range c.Suspensions {
			text += s.String() + ";"
		}
		return text + c.Pin.Commit
	}
	for _, c := range []struct {
		resume      Resume
		ends, stays string
	}{
		{Resume{}, all + shop + pin, ""},
		{Resume{KeepPin: true}, all + shop, pin},
		{Resume{Namespace: "shop"}, shop, all + pin},
		{Resume{PinOnly: true}, pin, all + shop},
		{Resume{Only: &SuspensionRef{Since: noon.In(time.FixedZone("", 3600))}}, all, shop + pin},
		{Resume{Only: &SuspensionRef{Namespace: "shop", Since: noon}}, "", all + shop + pin},
	} {
		ends, stays := c.resume.Ends(threeControls()), threeControls().With(ControlChange{Resume: &c.resume}, noon)
		if names(ends) != c.ends || names(stays) != c.stays {
			t.Errorf("%s: it ends %q and leaves %q", &c.resume, names(ends), names(stays))
		}
	}
}

func TestResumeIsRefusedIfAControlWasNotSeen(t *testing.T) {
	now, noPin, onlyPin := threeControls(), threeControls(), Controls{Pin: threeControls().Pin}
	noPin.Pin = Pin{}
	for name, c := range map[string]struct {
		resume Resume
		now    Controls
		want   string
	}{
		"a script":          {Resume{}, now, "<nil>"},
		"all were seen":     {Resume{Seen: &now}, now, "<nil>"},
		"one has ended":     {Resume{Seen: &now}, noPin, "<nil>"},
		"a new pin":         {Resume{Seen: &noPin}, now, "pinned at 4f2a9c1 by bo"},
		"a new suspension":  {Resume{Seen: &onlyPin}, now, "shown: suspended"},
		"no app had any":    {Resume{SeenApps: []EndedControls{}}, onlyPin, "pinned at"},
		"seen among others": {Resume{SeenApps: []EndedControls{{Controls: noPin}, {Controls: onlyPin}}}, onlyPin, "<nil>"},
	} {
		if got := fmt.Sprint(c.resume.CheckSeen(c.now)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
