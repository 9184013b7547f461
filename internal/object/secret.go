package object

import (
	"encoding/base64"
	"fmt"
)

// SecretValues lists the values of a Secret's fields, as written and decoded.
func SecretValues(fields Fields) []string {
	var values []string
	Fields{"data": fields["data"], "stringData": fields["stringData"]}.EditLeaves(func(path Path, value any) any {
		if value == nil {
			return nil
		}
		text := fmt.Sprint(value)
		values = append(values, text)
		if plain, err := base64.StdEncoding.DecodeString(text); err == nil && path[0] == "data" {
			values = append(values, string(plain))
		}
		return value
	})
	return values
}

// HeldSecretValues are the values of a live Secret, and the earlier ones that kubectl apply has left in its annotation.
func HeldSecretValues(live Fields) []string {
	values := SecretValues(live)
	applied, err := Decode([]byte(live.Text("metadata", "annotations", LastApplied)))
	if err == nil {
		values = append(values, SecretValues(applied)...)
	}
	return values
}
