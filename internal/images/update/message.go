package update

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

// message has a subject, then each update, then who asked.
func (j *job) message(intents []*intent) git.Message {
	var names, images []string
	var body, trailers string
	var updated []status.Updated
	for _, in := range intents {
		if in.Err != nil || len(in.Updates) == 0 {
			continue
		}
		names = append(names, in.name)
		body += "\n" + in.name + "\n"
		updated = append(updated, status.Updated{ID: in.name, Updates: in.Updates})
		for _, update := range in.shown() {
			body += "  " + oneLine(update.String()) + "\n"
			if update.Container != "" {
				name, _, _ := strings.Cut(update.To, "@")
				images = append(images, name)
			}
		}
		trailers += in.trailers()
	}
	slices.Sort(images)
	title := j.title(nameOrCount(slices.Compact(images), "images"), nameOrCount(names, "workloads"))
	text := cmp.Or(strings.TrimSpace(printable(j.request.Message)), title) + "\n" + body
	message := git.Message{Committer: j.runner.Committer}
	if user := oneLine(j.request.User); user != "" {
		trailers += "Requested-by: " + user + "\n"
		if author := person(user, j.runner.Committer.Email); j.runner.SetAuthor && author.Name != "" {
			message.Author = author
		}
	}
	text += "\n" + trailers
	// Flux v1 has no words for these kinds, and other daemons know a promotion by weir's own.
	if j.runner.Wording != nil && j.kind != status.Promotion && j.kind != status.AutomaticRollback {
		text = printable(j.runner.Wording(j.request, j.kind, updated))
	}
	message.Text = strings.TrimSpace(text) + j.runner.Footer
	return message
}

// trailers say where the images of a promotion come from.
func (in *intent) trailers() (lines string) {
	if in.source == "" {
		return ""
	}
	for _, update := range in.Updates {
		if update.Container != "" {
			lines += promotedTrailer(in.name, update.Container, image.Split(update.To)) + "\n"
		}
	}
	return lines + "Promoted-from: " + oneLine(in.source) + "\n"
}

func nameOrCount(names []string, noun string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprint(len(names), " ", noun)
}

func (j *job) title(images, workloads string) string {
	switch j.kind {
	case status.AutomaticUpdate:
		return "Auto-release " + images + " to " + workloads
	case status.ManualUpdate:
		return "Release " + images + " to " + workloads
	case status.Rollback:
		return "Roll back " + workloads + " to " + images
	case status.AutomaticRollback:
		return "Auto-roll back " + workloads + " to " + images
	case status.Promotion:
		if j.automatic {
			return "Auto-promote " + images + " to " + workloads
		}
		return "Promote " + images + " to " + workloads
	default:
		return policyVerb(j.request.Policy) + " " + workloads
	}
}

func policyVerb(policy map[string]string) string {
	locked, setsLock := policy[workload.Locked]
	automated, setsAutomation := policy[workload.Automated]
	switch {
	case locked != "":
		return "Lock"
	case setsLock:
		return "Unlock"
	case automated != "":
		return "Automate"
	case setsAutomation:
		return "Deautomate"
	}
	return "Change the policy of"
}

// printable drops what git refuses, or a terminal would obey.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

var nameAndEmail = regexp.MustCompile(`^(.*?)\s*<([^<>]+)>$`)

// person reads "Name" or "Name <email>". It returns the zero value for a name with no letter or digit, which git
// refuses.
func person(user, email string) git.Person {
	p := git.Person{Name: user, Email: email}
	if match := nameAndEmail.FindStringSubmatch(user); match != nil {
		p = git.Person{Name: cmp.Or(match[1], match[2]), Email: match[2]}
	}
	if !strings.ContainsFunc(p.Name, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
		return git.Person{}
	}
	return p
}
