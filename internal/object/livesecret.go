package object

// HeldSecretValues are the values of a live Secret, and the earlier ones that kubectl apply has left in its annotation.
func HeldSecretValues(live Fields) []string {
	values := SecretValues(live)
	applied, err := Decode([]byte(live.Text("metadata", "annotations", LastApplied)))
	if err == nil {
		values = append(values, SecretValues(applied)...)
	}
	return values
}
