package imageupdate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/process/worker"
)

const (
	defaultMessage = "Update from image update automation"
	// maxMessage leaves room for a line about each of some thousands of changes.
	maxMessage = 256 << 10
	// workerTimeout is for a template and for a signature. Each takes milliseconds, but a worker may have to start first.
	workerTimeout = 10 * time.Second
)

// messageJob runs a tenant's template, which can loop and allocate without end, so it runs in a worker.
var messageJob = worker.NewJob("commit-message", renderMessage)

func init() {
	messageJob.Preemptible, signingJob.Preemptible = true, true
	messageJob.ServeIfChosen()
	signingJob.ServeIfChosen()
}

// TemplateData is what spec.git.commit.messageTemplate is given. It and the types below have the names that Flux documents.
type TemplateData struct {
	AutomationObject types.NamespacedName
	Changed          Result
	Values           map[string]string
}

// Result has the changes of each file, by its path below spec.update.path.
type Result struct{ FileChanges map[string]ObjectChanges }

// ObjectChanges has the changes of each object.
type ObjectChanges map[ObjectIdentifier][]Change

// ObjectIdentifier has APIVersion, Kind, Name and Namespace, as far as the document does.
type ObjectIdentifier struct{ kyaml.ResourceIdentifier }

// Change is that of one marked value.
type Change struct{ OldValue, NewValue, Setter string }

// Objects joins the changes of all files.
func (r Result) Objects() ObjectChanges {
	all := ObjectChanges{}
	for _, file := range slices.Sorted(maps.Keys(r.FileChanges)) {
		for id, changes := range r.FileChanges[file] {
			all[id] = append(all[id], changes...)
		}
	}
	return all
}

// Changes lists each distinct change once.
func (r Result) Changes() []Change {
	all := slices.Concat(slices.Collect(maps.Values(r.Objects()))...)
	slices.SortFunc(all, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Setter, b.Setter), cmp.Compare(a.OldValue, b.OldValue))
	})
	return slices.Compact(all)
}

// fileChange is a Change with its place.
type fileChange struct {
	File   string
	Object ObjectIdentifier
	Change Change
}

type messageInput struct {
	Template   string
	Automation types.NamespacedName
	Values     map[string]string
	Changes    []fileChange
}

// removedField matches the error of a template that was written for Flux 2.6 or earlier.
var removedField = regexp.MustCompile(`can't evaluate field (Updated|ImageResult) `)

func commitMessage(ctx context.Context, a *automation, changes []fileChange) (string, error) {
	commit := a.Spec.GitSpec.Commit
	if commit.MessageTemplate == "" {
		return defaultMessage, nil
	}
	message, err := messageJob.Run(ctx, workerTimeout, messageInput{
		Template: commit.MessageTemplate, Values: commit.MessageTemplateValues, Changes: changes,
		Automation: types.NamespacedName{Namespace: a.Namespace, Name: a.Name},
	}, nil)
	if err == nil {
		return cmp.Or(strings.TrimSpace(message), defaultMessage), nil
	}

	err = fmt.Errorf("spec.git.commit.messageTemplate: %w", err)
	switch {
	case removedField.MatchString(err.Error()):
		return "", toolkit.Stall(automationv1.RemovedTemplateFieldReason, fmt.Errorf(
			"%w; Flux has removed that field, so use .Changed.FileChanges, .Changed.Objects or .Changed.Changes", err))
	case errors.As(err, new(worker.LimitError)), errors.As(err, new(worker.JobError)):
		return "", toolkit.Stall(automationv1.GitOperationFailedReason, err)
	}
	return "", err
}

// renderMessage has Sprig's hermetic functions, which read neither the environment nor the network.
func renderMessage(in messageInput, _ func(bool) bool) (string, error) {
	data := TemplateData{AutomationObject: in.Automation, Values: in.Values, Changed: Result{map[string]ObjectChanges{}}}
	for _, c := range in.Changes {
		if data.Changed.FileChanges[c.File] == nil {
			data.Changed.FileChanges[c.File] = ObjectChanges{}
		}
		data.Changed.FileChanges[c.File][c.Object] = append(data.Changed.FileChanges[c.File][c.Object], c.Change)
	}

	var message boundedText
	parsed, err := template.New("message").Funcs(sprig.HermeticTxtFuncMap()).Parse(in.Template)
	if err == nil {
		err = parsed.Execute(&message, data)
	}
	if err != nil {
		return "", fmt.Errorf("%.1000s", err.Error()) // A template can fail with a text of its own.
	}
	return string(message), nil
}

// boundedText is a writer that takes no more than maxMessage.
type boundedText []byte

func (b *boundedText) Write(text []byte) (int, error) {
	if len(*b)+len(text) > maxMessage {
		return 0, fmt.Errorf("its message is longer than the limit of %d KiB", maxMessage>>10)
	}
	*b = append(*b, text...)
	return len(text), nil
}
