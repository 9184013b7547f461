package kube

import (
	"net/http"
	"testing"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Callers go on to compare the object that they read with the ledger, and with the result of their apply.
func TestTakingFieldsLeavesTheObjectThatWasReadAsItIs(t *testing.T) {
	live, err := parseLive([]byte(`{"metadata": {"managedFields": [
		{"manager": "weir", "operation": "Apply", "fieldsV1": {"f:data":{"f:a":{}}}},
		{"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:data":{"f:b":{}}}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	before := live.Fingerprint("weir")
	writer := Writer{Client: clientWith(answering(func(*http.Request) string { return "{}" })), Manager: "weir"}
	_, err = writer.TakeFields(t.Context(), ConfigMaps.At("shop", "a"), live, func(entry Entry) *fieldpath.Set {
		if entry.Manager == "kubectl" {
			return FieldsOf(entry)
		}
		return nil
	})
	if err != nil || live.Fingerprint("weir") != before {
		t.Errorf("got error %v, and weir's entry is now %s", err, live.Applied("weir").FieldsV1)
	}
}
