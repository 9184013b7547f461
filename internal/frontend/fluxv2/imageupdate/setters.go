package imageupdate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/object"
)

// markersSkippedReason is that of the Event for markers that cannot be followed.
const markersSkippedReason = "MarkersSkipped"

// setters say what the markers stand for, for one automation.
type setters struct {
	namespace string
	// latest has the choice of each policy that the automation selects, and names are all policies of the namespace.
	latest automationv1.ObservedPolicies
	names  map[string]bool
	// automated are the namespaces that have an automation. Markers that name one of those are left to it.
	automated map[string]bool
}

// value gives the text that a marker calls for. It gives neither that nor a fault for one that is to be left alone.
func (s setters) value(m marker) (value, fault string) {
	parts := append(strings.Split(m.setter, ":"), "")
	if len(parts) < 3 || len(parts) > 4 || !slices.Contains([]string{"", "name", "tag", "digest"}, parts[2]) {
		return "", "must be like namespace:policy, which may have :name, :tag or :digest after it"
	}
	namespace, name, part := parts[0], parts[1], parts[2]
	ref, hasChosen := s.latest[name]
	switch {
	case namespace != s.namespace && s.automated[namespace]:
		return "", ""
	case namespace != s.namespace:
		return "", "names another namespace, and this automation follows only the policies of " + s.namespace
	case !s.names[name]:
		return "", "names no ImagePolicy"
	case !hasChosen:
		return "", ""
	case part == "digest" && ref.Digest == "":
		return "", "needs a digest, which the policy has only with spec.digestReflectionPolicy"
	}
	return map[string]string{"": ref.String(), "name": ref.Name, "tag": ref.Tag, "digest": ref.Digest}[part], ""
}

// update is what the policies do to one commit.
type update struct {
	files   map[string][]byte
	changes []fileChange
	// skipped has a sentence for each marker or file that cannot be followed. None holds up the others.
	skipped []string
}

// apply reads only the files that it changes.
func (s setters) apply(ctx context.Context, snapshot git.Snapshot, files []markedFile) (*update, error) {
	u, size := &update{files: map[string][]byte{}}, 0
	for _, file := range files {
		if file.fault != nil {
			u.skipped = append(u.skipped, place(file.path, file.fault.Line)+": "+file.fault.Message)
		}
		if err := s.applyTo(ctx, snapshot, file, u); err != nil {
			return nil, fmt.Errorf("%s: %w", file.path, err)
		}
		size += len(u.files[file.path])
		if size > maxChangedBytes {
			return nil, fmt.Errorf("the files to change have more than the limit of %d MiB", maxChangedBytes>>20)
		}
	}
	return u, nil
}

func (s setters) applyTo(ctx context.Context, snapshot git.Snapshot, file markedFile, u *update) (err error) {
	var editor *edit.File
	changesBefore := len(u.changes)
	for _, m := range file.markers {
		value, fault := s.value(m)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case fault != "":
			u.skip(file, m, fault)
			continue
		case value == "" || value == m.value:
			continue
		case m.locked != "":
			u.skip(file, m, m.locked)
			continue
		}
		if editor == nil {
			editor, err = openEditor(snapshot, file.path)
			if err != nil {
				return err
			}
		}
		if err := setMarked(editor, m, value); err != nil {
			u.skip(file, m, err.Error())
			continue
		}
		change := Change{OldValue: m.value, NewValue: value, Setter: m.setter}
		u.changes = append(u.changes, fileChange{file.name, m.object, change})
	}
	if len(u.changes) > changesBefore {
		u.files[file.path] = editor.Bytes()
	}
	return nil
}

func openEditor(snapshot git.Snapshot, file string) (*edit.File, error) {
	data, err := snapshot.Read(file)
	if err != nil {
		return nil, err
	}
	return edit.Open(data)
}

func (u *update) skip(file markedFile, m marker, fault string) {
	u.skipped = append(u.skipped, fmt.Sprintf("%s: the marker %.200q %s", place(file.path, m.line), m.setter, fault))
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprint(file, ":", line)
}

// readyMessage is Flux's, with what has been skipped after it.
func (u *update) readyMessage() string {
	const upToDate, most = "repository up-to-date", 20
	if len(u.skipped) == 0 {
		return upToDate
	}
	return upToDate + ", but for: " + strings.Join(object.Cut(u.skipped, most), "; ")
}
