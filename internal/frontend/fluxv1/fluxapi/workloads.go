package fluxapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

type service struct {
	ID                        string
	Containers                []container
	ReadOnly, Status          string
	Rollout                   rollout
	SyncError, Antecedent     string
	Labels                    object.Fields
	Automated, Locked, Ignore bool
	Policies                  map[string]string
}

// container has only exported fields, under the names that a request may choose them by.
type container struct {
	Name                    string `json:",omitempty"`
	Current, LatestFiltered info
	Available               []info `json:",omitempty"`
	AvailableError          string `json:",omitempty"`
	AvailableImagesCount    int    `json:",omitempty"`
	NewAvailableImagesCount int    `json:",omitempty"`
	FilteredImagesCount     int    `json:",omitempty"`
	NewFilteredImagesCount  int    `json:",omitempty"`
}

type info struct {
	ID        string
	Digest    string `json:",omitempty"`
	Labels    struct{}
	CreatedAt time.Time `json:",omitzero"`
}

// live makes a workload of a live object, under the policies that git has for it.
func (s *Server) live(id object.ID, fields object.Fields, inGit *engine.Item) *engine.Item {
	show.MaskLike(fields, s.secretPaths(id, inGit))
	if inGit != nil {
		git := inGit.Fields("")
		show.MaskLike(git, inGit.SecretPaths)
		fields.Set(git.Get("metadata", "annotations"), "metadata", "annotations")
	} else {
		delete(fields.Map("metadata"), "annotations")
	}
	o, _ := object.New(fields, object.Origin{}) // it came from JSON
	return &engine.Item{Object: o, ID: id}
}

// kinds adds the custom ones that git has workloads of.
func (s *Server) kinds(pass *engine.Result) []object.GroupKind {
	kinds := slices.Clone(workloadKinds)
	if pass == nil {
		return kinds
	}
	for _, item := range pass.Desired.Items {
		known := slices.ContainsFunc(kinds, func(kind object.GroupKind) bool { return kind.Kind == item.ID.Kind })
		if item.Runs && !known && item.ID.GroupKind != object.Job && len(item.Faults) == 0 &&
			workload.Read(item.Object, s.Flags.Spelling()) != nil {
			kinds = append(kinds, item.ID.GroupKind)
		}
	}
	return kinds
}

func (s *Server) services(r *http.Request) (reply, error) {
	query := r.URL.Query()
	only, err := selectionOf(query.Get("namespace"), strings.Split(query.Get("services"), ","))
	if err != nil {
		return reply{}, err
	}
	pass, _, _ := s.Daemon.View(r.Context()) // without one, the cluster can still be listed
	services := []service{}
	err = s.visit(r.Context(), pass, s.kinds(pass), only, func(id object.ID, fields object.Fields, inGit *engine.Item) {
		described := service{ID: id.String(), ReadOnly: s.whyReadOnly(pass, inGit), Policies: map[string]string{}}
		if antecedent := fields.Text("metadata", "annotations", antecedentAnnotation); validID.MatchString(antecedent) {
			described.Antecedent = antecedent
		}
		described.Status, described.Rollout = rolloutOf(id, fields)
		if described.Status == "deployed" && len(only.ids) > 0 { // fluxctl release --watch ends only at this word
			described.Status = ready
		}
		if w := workload.Read(s.live(id, fields, inGit).Object, s.Flags.Spelling()); w != nil {
			described.Automated = w.Automated
			described.Locked = w.Locked
			described.Ignore = w.Ignored
			described.Policies = w.All()
			for _, c := range w.Containers {
				described.Containers = append(described.Containers, container{
					Name: c.Name, Current: info{ID: oldRef(c.Image)},
				})
			}
		}
		described.Labels = fields.Map("metadata", "labels")
		if inGit != nil {
			if action, detail := pass.ActionOf(id); action == status.Failed {
				described.SyncError = cmp.Or(detail, causes(inGit.Faults))
			}
		}
		services = append(services, described)
	})
	return jsonReply(services), err
}

func (s *Server) whyReadOnly(pass *engine.Result, inGit *engine.Item) string {
	switch {
	case pass == nil:
		return "NotReady"
	case inGit == nil:
		return "NotInRepo"
	case s.Daemon.WhyReadOnly() != "":
		return "ReadOnlyMode"
	}
	return ""
}

type images struct {
	ID         string
	Containers []container
}

func (s *Server) images(r *http.Request) (reply, error) {
	query := r.URL.Query()
	only, err := selectionOf(query.Get("namespace"), []string{query.Get("service")})
	if err != nil {
		return reply{}, err
	}
	wanted := strings.FieldsFunc(query.Get("containerFields"), func(r rune) bool { return r == ',' })
	if _, err := (container{}).only(wanted); err != nil {
		return reply{}, err
	}
	pass, releaser, err := s.Daemon.View(r.Context())
	if err != nil {
		return reply{}, err
	}
	var items []*engine.Item
	err = s.visit(r.Context(), pass, s.kinds(pass), only, func(id object.ID, fields object.Fields, inGit *engine.Item) {
		items = append(items, s.live(id, fields, inGit))
	})
	if err != nil {
		return reply{}, err
	}
	if len(items) == 0 && len(only.ids) > 0 {
		return reply{}, missing(errors.New("the cluster has no workload " + only.ids[0].String()))
	}
	listed := []images{}
	for i, survey := range releaser.Survey(r.Context(), items, len(only.ids) > 0) {
		listed = append(listed, images{ID: items[i].ID.String()})
		for _, c := range survey {
			narrowed, _ := containerOf(c).only(wanted) // the fields have been checked
			listed[i].Containers = append(listed[i].Containers, narrowed)
		}
	}
	return jsonReply(listed), nil
}

func containerOf(c status.Container) container {
	ref := image.Split(c.Image)
	described := container{
		Name:                 c.Name,
		Current:              info{ID: oldRef(c.Image)},
		AvailableImagesCount: c.Scan.Tags,
		FilteredImagesCount:  c.Scan.Matching,
	}
	if c.Scan.Error != nil {
		described.AvailableError = c.Scan.Error.Message
	} else if c.Scan.Tags == 0 {
		described.AvailableError = c.Scan.Note
	}
	for i, candidate := range c.Scan.Candidates {
		tagged := info{ID: oldRef(ref.Name + ":" + candidate.Tag), Digest: candidate.Digest, CreatedAt: candidate.Built}
		described.Available = append(described.Available, tagged)
		if i == 0 && candidate.Verdict != string(image.Unmatched) {
			described.LatestFiltered = tagged
		}
		// Fluxctl finds the running one by this ID, and would lose the tag of one with a digest.
		if candidate.Tag == ref.Tag {
			described.Current = tagged
			described.NewAvailableImagesCount = i
			described.NewFilteredImagesCount = min(i, c.Scan.Matching)
		}
	}
	return described
}

// only keeps some fields, or with none named, all.
func (c container) only(fields []string) (kept container, err error) {
	if len(fields) == 0 {
		return c, nil
	}
	for _, field := range fields {
		value := reflect.ValueOf(c).FieldByName(field)
		if !value.IsValid() {
			return kept, fmt.Errorf("a container has no field %q", field)
		}
		reflect.ValueOf(&kept).Elem().FieldByName(field).Set(value)
	}
	return kept, nil
}
