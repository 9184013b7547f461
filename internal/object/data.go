package object

import "encoding/base64"

// Data gives the keys of a ConfigMap or a Secret, decoded.
func (o *Object) Data() map[string][]byte { return DataOf(o.ID.GroupKind, o.Fields("")) }

// DataOf is like Data, for the fields of a ConfigMap or a Secret.
func DataOf(kind GroupKind, fields Fields) map[string][]byte {
	data, encoded := map[string][]byte{}, "data"
	if kind != Secret {
		encoded = "binaryData"
		for key := range fields.Map("data") {
			data[key] = []byte(fields.Text("data", key))
		}
	}
	for key := range fields.Map(encoded) {
		// A value that is not base64 is reported when the object is rendered or applied.
		data[key], _ = base64.StdEncoding.DecodeString(fields.Text(encoded, key))
	}
	return data
}
