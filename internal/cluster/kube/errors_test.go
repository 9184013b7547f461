package kube

import (
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatTheServersErrorsMean(t *testing.T) {
	type meaning struct{ invalid, denied, refused, undecided bool }
	for name, c := range map[string]struct {
		code    int32
		message string
		want    meaning
	}{
		"a bad value": {
			http.StatusUnprocessableEntity, `Service "web" is invalid: spec.type: Unsupported value`,
			meaning{invalid: true, refused: true},
		},
		"a schema mismatch": {
			http.StatusInternalServerError, "failed to create typed patch object (shop/web; /v1, Kind=Service): .spec.x: bad",
			meaning{invalid: true},
		},
		"a webhook's denial": {
			http.StatusBadRequest, `admission webhook "a.example.com" denied the request: no`,
			meaning{denied: true, refused: true},
		},
		"a webhook's denial with no reason": {
			http.StatusBadRequest, `admission webhook "a.example.com" denied the request without explanation`,
			meaning{denied: true, refused: true},
		},
		"a policy's denial": {
			http.StatusUnprocessableEntity, `ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no`,
			meaning{denied: true, refused: true},
		},
		"a bad value in an object named denied": {
			http.StatusUnprocessableEntity, `Service "access-denied" is invalid: spec.type: Unsupported value`,
			meaning{invalid: true, refused: true},
		},
		"a conflict on an object named denied": {
			http.StatusConflict, `Operation cannot be fulfilled on services "access-denied": the object has been modified`,
			meaning{},
		},
		"a webhook that is down": {http.StatusInternalServerError, `failed calling webhook "a.example.com": EOF`, meaning{}},
		"a fault of the server":  {http.StatusInternalServerError, "etcdserver: request timed out", meaning{undecided: true}},
	} {
		err := &apierrors.StatusError{ErrStatus: metav1.Status{Code: c.code, Message: c.message}}
		if got := (meaning{Invalid(err), Denied(err), Refused(err), Undecided(err)}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestASchemaErrorOfASecretShowsNoValue(t *testing.T) {
	const lead = "failed to create typed patch object (shop/a; /v1, Kind=Secret): "
	for message, want := range map[string]string{
		".data.key: expected string, got &value.valueUnstructured{Value:1234}": "data.key: expected string",
		`.data: duplicate entries for key [name="1234"]`:                       "data: does not fit the schema",
		".dta: field not declared in schema":                                   "dta: unknown field",
	} {
		err := &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusInternalServerError, Message: lead + message}}
		if got := Explain(err, nil, true); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
