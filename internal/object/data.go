package object

import "encoding/base64"

// Data gives the keys of a ConfigMap or a Secret, decoded.
func (o *Object) Data() map[string][]byte {
	fields, data, encoded := o.Fields(""), map[string][]byte{}, "data"
	if o.ID.GroupKind != Secret {
		encoded = "binaryData"
		for key := range fields.Map("data") {
			data[key] = []byte(fields.Text("data", key))
		}
	}
	for key := range fields.Map(encoded) {
		data[key], _ = base64.StdEncoding.DecodeString(fields.Text(encoded, key)) // The object has a fault of its own then.
	}
	return data
}
