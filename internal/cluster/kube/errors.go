package kube

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/redact"
)

func statusOf(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

// The server answers 500 when a manifest does not fit the schema.
var schemaMismatch = regexp.MustCompile(`(?s)^.*failed to (?:create typed patch object|convert new object[^:]*) ` +
	`\([^)]*\)[^:]*: (?:errors:\n)?(.*)`)

// Unreachable reports whether the request got no answer.
func Unreachable(err error) bool {
	_, ok := errors.AsType[*UnreachableError](err)
	return ok
}

// transient reports whether the same request may well succeed a moment later.
func transient(err error) bool {
	if unreachable, ok := errors.AsType[*UnreachableError](err); ok {
		_, late := errors.AsType[deadlineError](unreachable.Err)
		return !late
	}
	return statusOf(err).Code == http.StatusUnauthorized || serverFault(err)
}

// serverFault reports a 5xx that neither the manifest nor a webhook caused.
func serverFault(err error) bool {
	status := statusOf(err)
	return status.Code >= http.StatusInternalServerError && !Invalid(err) && !strings.Contains(status.Message, "webhook")
}

// Invalid reports whether the manifest is at fault, so that sending it again cannot help.
func Invalid(err error) bool {
	if Denied(err) { // by a policy, which may change
		return false
	}
	status := statusOf(err)
	return schemaMismatch.MatchString(status.Message) || slices.Contains(
		[]int32{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge}, status.Code)
}

// denialWords matches the server's words for the refusal of a webhook, and for that of a policy.
const denialWords = `denied (?:the )?request`

var denial = regexp.MustCompile(denialWords)

// Denied reports whether an admission webhook or policy refused a write.
func Denied(err error) bool { return denial.MatchString(statusOf(err).Message) }

// Refused reports whether the server refused the object that an apply would have made, for a reason that may lie in
// the live object's part of it. A change to an immutable field is not one.
func Refused(err error) bool {
	status := statusOf(err)
	if schemaMismatch.MatchString(status.Message) || status.Code == http.StatusRequestEntityTooLarge ||
		len(ImmutableFields(err)) > 0 {
		return false
	}
	return Invalid(err) || Denied(err) || strings.Contains(status.Message, "failed to create typed live object")
}

// RefusedFields lists the fields on which validation failed, as far as the server names them.
func RefusedFields(err error) []string {
	var fields []string
	for _, cause := range causes(err) {
		if namesField(cause) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// namesField is false for a cause about the whole object, whose field the server may give as "<nil>".
func namesField(cause metav1.StatusCause) bool { return cause.Field != "" && cause.Field != "<nil>" }

// RefusedNulls lists the fields of a custom resource that are null, and may not be.
func RefusedNulls(err error) []string {
	var fields []string
	for _, cause := range causes(err) {
		if strings.HasPrefix(cause.Message, `Invalid value: "null"`) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

func causes(err error) []metav1.StatusCause {
	if status := statusOf(err); status.Details != nil && status.Reason == metav1.StatusReasonInvalid {
		return status.Details.Causes
	}
	return nil
}

var immutable = regexp.MustCompile(`(?i)\bimmutable\b|cannot change roleRef|may not change once set|` +
	`updates to \w+ (spec for fields other than .*)?are forbidden|pod updates may not change`)

// ImmutableFields lists the fields that the server would not let change.
func ImmutableFields(err error) []string {
	var fields []string
	for _, cause := range causes(err) {
		if immutable.MatchString(detail(cause.Message)) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// MissingNamespace reports whether a write failed because its namespace does not exist.
func MissingNamespace(err error) bool {
	status := statusOf(err)
	return status.Code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "namespaces"
}

// MissingAccount reports whether a Pod was refused because its ServiceAccount does not exist.
func MissingAccount(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "error looking up service account")
}

var missingClass = regexp.MustCompile(`no PriorityClass with name|RuntimeClass "[^"]*" not found`)

// MissingClass reports whether a Pod was refused because its PriorityClass or RuntimeClass does not exist.
func MissingClass(err error) bool {
	return apierrors.IsForbidden(err) && missingClass.MatchString(err.Error())
}

// PathNotServed reports a 404 for the resource itself, which says nothing of the object.
func PathNotServed(err error) bool {
	status := statusOf(err)
	return status.Code == http.StatusNotFound && (status.Details == nil || status.Details.Name == "")
}

// NamespaceTerminating reports whether a write failed because its namespace is being deleted.
func NamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, "NamespaceTerminating")
}

// AddressTaken reports whether all that is wrong with a Service is that its address or port is in use.
func AddressTaken(err error) bool {
	found := causes(err)
	return len(found) > 0 && !slices.ContainsFunc(found, func(cause metav1.StatusCause) bool {
		return !strings.Contains(cause.Message, "already allocated")
	})
}

// Undecided reports whether a write that failed may have gone through all the same.
func Undecided(err error) bool {
	return Unreachable(err) || errors.Is(err, context.Canceled) || serverFault(err)
}

var (
	structureDump = regexp.MustCompile(`(?s)^(Invalid value): (?:[\w.&]*\{.*\}|\[.*\]): `)
	goValue       = regexp.MustCompile(`&(?:value\.valueUnstructured)?\{(?:Value:)?(.*)\}$`)
)

// detail drops the copy of a whole structure that the server puts before its reason.
func detail(message string) string { return structureDump.ReplaceAllString(message, "") }

// Explain gives the server's words, one cause to a line, less the secrets.
// With pathsOnly, a schema error gives no value at all.
func Explain(err error, secrets redact.Secrets, pathsOnly bool) string {
	var lines []string
	for _, cause := range causes(err) {
		line := detail(cause.Message)
		if namesField(cause) {
			line = cause.Field + ": " + line
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if match := schemaMismatch.FindStringSubmatch(statusOf(err).Message); match != nil {
		for line := range strings.Lines(match[1]) {
			lines = append(lines, explainSchema(strings.TrimPrefix(strings.TrimSpace(line), "."), pathsOnly))
		}
		slices.Sort(lines)
	}
	if len(lines) == 0 {
		lines = []string{strings.TrimPrefix(err.Error(), "Internal error occurred: ")}
	}
	const maxLine = 1000
	for i, line := range lines {
		line = secrets.Redact(line)
		if len(line) > maxLine {
			line = strings.ToValidUTF8(line[:maxLine], "") + "…"
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n")
}

func explainSchema(line string, pathsOnly bool) string {
	if strings.HasSuffix(line, ": field not declared in schema") {
		return strings.TrimSuffix(line, "field not declared in schema") + "unknown field"
	}
	if !pathsOnly {
		return goValue.ReplaceAllString(strings.Replace(line, "numeric (int or float)", "a number", 1), "$1")
	}
	if expected, _, found := strings.Cut(line, ", got "); found {
		return expected
	}
	path, _, _ := strings.Cut(line, ": ")
	return path + ": does not fit the schema"
}

// Hint says what to do about an error, or gives "" if that is not known.
func Hint(err error) string {
	switch status := statusOf(err); {
	case MissingNamespace(err):
		return "Add the Namespace to the repo, or create it."
	case status.Code == http.StatusUnauthorized:
		return "The server does not accept weir's credentials. They are read again on each refusal."
	case status.Code == http.StatusForbidden && strings.Contains(status.Message, " cannot "):
		return "Grant that right to that user, if it should have it."
	case strings.Contains(status.Message, "failed calling webhook"), strings.Contains(status.Message, "conversion webhook"):
		return "Check the webhook's backend."
	case strings.Contains(status.Message, "duplicate entries for key"):
		return "Server-side apply takes each only once. Remove all but the last."
	}
	if unserved, ok := errors.AsType[*NotServedError](err); ok && len(unserved.Versions) == 0 {
		return "Check the spelling of apiVersion and kind. A custom kind needs its CRD."
	}
	return ""
}
