package image

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"
)

var digestA, digestB = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

func TestReferencesParseAsAKubeletReadsThem(t *testing.T) {
	for text, repository := range map[string]string{
		"nginx": "index.docker.io/library/nginx", "docker.io/nginx:1": "index.docker.io/library/nginx",
		"a/b/c:v1":         "index.docker.io/a/b/c",
		"host:5000/app:v1": "host:5000/app", "host:5000/app": "host:5000/app", "localhost/app": "localhost/app",
		"[::1]:5000/app:1":  "[::1]:5000/app",
		"app:v1@" + digestA: "index.docker.io/library/app", "R.example.com/app@" + digestA: "r.example.com/app",
	} {
		if ref, err := Parse(text); err != nil || ref.String() != text || ref.Repository() != repository {
			t.Errorf("%s: got %+v of %s, %v", text, ref, ref.Repository(), err)
		}
	}
	for _, text := range []string{
		"", "app:", ":1", "/app", "app/", "App:1", "app:1:2", "app:-1", "app@sha256:12", "r.io/../x", "a b",
		"user:hunter2@r.io/app",
	} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAnInvalidFilterIsAnError(t *testing.T) {
	for _, text := range []string{
		"regexp:(", "semver:one", "semver:", "glob:", "glob:v[0-9]", "~1.2", "semvar:1.x", "natural:a b",
	} {
		if _, err := ParseFilter(text); err == nil {
			t.Errorf("%s is taken", text)
		}
	}
}

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// fakeCatalog is a catalog that counts what it is asked.
type fakeCatalog struct {
	infos map[string]Info
	asked int
}

// catalogOf reads "TAG" or "TAG=AGE", where an age of 0 is no date, and equal ages are one image.
func catalogOf(tags string) *fakeCatalog {
	s := &fakeCatalog{infos: map[string]Info{}}
	for word := range strings.FieldsSeq(tags) {
		tag, text, _ := strings.Cut(word, "=")
		info := Info{Digest: "undated:" + tag, Seen: now}
		if age, _ := time.ParseDuration(text); age != 0 {
			info.Built, info.Digest = now.Add(-age), map[string]string{"2h": digestA, "1h": digestB}[text]
		}
		if info.Digest == "" {
			info.Digest = text
		}
		s.infos[tag], s.infos[info.Digest] = info, info
	}
	return s
}

func (s *fakeCatalog) Tags() (tags []string) {
	for name, info := range s.infos {
		if name != info.Digest {
			tags = append(tags, name)
		}
	}
	slices.Sort(tags)
	return tags
}

func (s *fakeCatalog) Describe(_ context.Context, names []string, _ bool) (infos []Info, _ error) {
	for _, name := range names {
		info, found := s.infos[name]
		info.Missing, s.asked = !found, s.asked+1
		infos = append(infos, info)
	}
	return infos, nil
}

func TestTheChoiceOfAnImage(t *testing.T) {
	signature := "sha256-" + strings.Repeat("a", 64)
	for name, c := range map[string]struct {
		filter, running, tags, want string
		rule                        Rule
		unsettled, stalls           bool
	}{
		"the highest in the range":            {filter: "semver:~1", running: "1.0.0", tags: "1.0.0 1.9.0 v1.10.0 2.0.0 1.11.0-rc1 latest", want: "v1.10.0"},
		"a prerelease, if asked for":          {filter: "semver:>=1.0.0-0", running: "1.0.0", tags: "1.1.0-rc1", want: "1.1.0-rc1"},
		"the longer of equal versions":        {filter: "semver:*", running: "1.0", tags: "1.2 1.2.0", want: "1.2.0"},
		"an equal version is no move":         {filter: "semver:*", running: "1.2", tags: "1.2 1.2.0"},
		"a date outranks nothing":             {filter: "semver:*", running: "1.0", tags: "1.1 20240101 63 1234567-abc", want: "1.1"},
		"bare numbers, where one runs":        {filter: "semver:*", running: "9", tags: "9 10 20240101", want: "10"},
		"dates, where there is no other":      {filter: "semver:*", running: "20240101", tags: "20240101 20240202 9", want: "20240202"},
		"never down into the range":           {filter: "semver:~1", running: "2.0", tags: "1.5 2.0"},
		"from a commit's tag, by time":        {filter: "semver:*", running: "1234567", tags: "1234567=2h 1.0=3h 1.1=1h", want: "1.1"},
		"but not to an older release":         {filter: "semver:*", running: "main-abc", tags: "main-abc=2h 1.0=1h 1.1=3h"},
		"from latest to its own version":      {filter: "semver:*", running: "latest", tags: "latest=1h 1.1=1h", want: "1.1"},
		"by the numbers":                      {filter: "natural:main-*", running: "main-8", tags: "main-9 main-63 main-007 main-x dev-99", want: "main-63"},
		"numbers too long for any integer":    {filter: "natural:*", running: "a-9", tags: "a-99999999999999999999998 a-99999999999999999999999", want: "a-99999999999999999999999"},
		"by build time":                       {filter: "glob:m-*", running: "m-z", tags: "m-z=3h m-b=2h m-a=1h x=1m", want: "m-a"},
		"a regexp is not anchored":            {filter: "regex:b", running: "b", tags: "b=3h abc=2h c=1h", want: "abc"},
		"never to an older one":               {filter: "glob:m-*", running: "hotfix", tags: "hotfix=1h m-a=2h"},
		"all are dated 1970":                  {filter: "*", running: "b", tags: "a b c", stalls: true},
		"the running one has no date":         {filter: "*", running: "b", tags: "a=1h b", stalls: true},
		"two tags share an image":             {filter: "*", running: "b", tags: "a=1h b=1h c=1h"},
		"neither latest nor a signature":      {filter: "*", running: "a", tags: "a=3h LATEST=1h " + signature + ".sig=1m " + signature + "=1m"},
		"nor a date in the future":            {filter: "*", running: "a", tags: "a=3h b=2h c=-100h", want: "b"},
		"the running tag was deleted":         {filter: "*", running: "gone", tags: "a=2h b=1h", want: "b"},
		"and may have been the newest":        {filter: "*", running: "gone", tags: "a=5h b=4h", stalls: true},
		"or is still on its way":              {filter: "*", running: "coming", tags: "a=2h", unsettled: true, stalls: true},
		"a digest moves with its tag":         {filter: "semver:*", running: "1.0@" + digestA, tags: "1.0=2h 1.1=1h", want: "1.1@" + digestB},
		"a digest follows a tag":              {filter: "latest", running: "latest@" + digestA, tags: "old=2h latest=1h", want: "latest@" + digestB},
		"but not backwards":                   {filter: "latest", running: "latest@" + digestB, tags: "new=1h latest=2h"},
		"the newest that has aged":            {filter: "semver:*", running: "1.0", tags: "1.1=30h 1.2=25h 1.3=1h 1.4", rule: Rule{MinAge: 24 * time.Hour}, want: "1.2"},
		"past a rollback":                     {filter: "semver:*", running: "1.0", tags: "1.1 1.2 1.2.0", rule: Rule{RolledBack: []Ref{{Tag: "1.2"}}}},
		"but not past one outside the filter": {filter: "semver:~1", running: "1.0", tags: "1.1 2.0", rule: Rule{RolledBack: []Ref{{Tag: "2.0"}}}, want: "1.1"},
		"nor under another tag":               {filter: "*", running: "a", tags: "a=3h bad=1h alias=1h", rule: Rule{RolledBack: []Ref{{Tag: "bad"}}}},
		"no tag matches":                      {filter: "semver:^9", running: "1.0", tags: "1.0", stalls: true},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			c.rule.Filter, err = ParseFilter(c.filter)
			if err != nil {
				t.Fatal(err)
			}
			running := Running{Ref: Split("app:" + c.running), Settled: !c.unsettled, Applied: now.Add(-3 * time.Hour)}
			choice, err := Choose(t.Context(), catalogOf(c.tags), c.rule, running, now)
			if err != nil || choice.Next.Version() != c.want || c.stalls != (choice.Stall != "") {
				t.Errorf("got %+v, %v", choice, err)
			}
			for _, candidate := range choice.Candidates {
				if candidate.Reason == "" || candidate.Verdict == "" {
					t.Errorf("%s has no reason", candidate.Tag)
				}
			}
		})
	}
}

func TestARankedFilterNeedsOnlyTheTags(t *testing.T) {
	for _, text := range []string{"semver:*", "natural:*"} {
		filter, _ := ParseFilter(text)
		catalog := catalogOf("1.0 1.1 1.2")
		choice, _ := Choose(t.Context(), catalog, Rule{Filter: filter}, Running{Ref: Split("app:1.0")}, now)
		if choice.Next.Tag != "1.2" || catalog.asked > 0 {
			t.Errorf("%s chose %s, and asked about %d", text, choice.Next, catalog.asked)
		}
	}
}
