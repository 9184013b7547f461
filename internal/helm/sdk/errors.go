package sdk

import (
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/redact"
)

// requoted finds where the YAML parser and the schema validator quote a value in a way of their own.
var requoted = regexp.MustCompile(`(?m)(unknown anchor ')[^'\n]*|((?:[mM]inimum|[mM]aximum|multipleOf): got )\S*[^,\s]|` +
	`(': ')(?:[^'\\\n]|\\.)*(' (?:does not match|is not valid))`)

// Explain gives an error's text with the server's refusals in plain words, less the secrets.
func Explain(err error, secrets redact.Secrets) string {
	text := err.Error()
	for _, refusal := range refusals(err) {
		words := kube.Explain(refusal, secrets, strings.Contains(refusal.Error(), "Kind=Secret"))
		text = strings.ReplaceAll(text, refusal.Error(), strings.ReplaceAll(words, "\n", "; "))
	}
	if head, findings, isSchema := strings.Cut(text, "\n- at '"); isSchema && !strings.Contains(findings, "\n  ") {
		// They come in any order.
		text = head + "\n" + strings.Join(slices.Sorted(strings.SplitSeq("- at '"+strings.TrimSpace(findings), "\n")), "\n")
	}
	if len(secrets) > 0 {
		text = requoted.ReplaceAllString(text, "${1}${2}${3}"+redact.Mask+"${4}")
	}
	return withoutMiddle(strings.TrimSpace(secrets.Redact(text)))
}

// withoutMiddle shortens a long error. That of a template begins with where it was called, and ends with the cause.
func withoutMiddle(text string) string {
	const head, tail = 1500, 500
	if len(text) <= head+tail {
		return text
	}
	return strings.ToValidUTF8(text[:head]+" … "+text[len(text)-tail:], "")
}

func refusals(err error) (all []error) {
	switch err := err.(type) { //nolint:errorlint // this walks the tree itself, since it wants every match
	case *apierrors.StatusError:
		return []error{err}
	case interface{ Unwrap() error }:
		return refusals(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			all = append(all, refusals(each)...)
		}
	}
	return all
}
