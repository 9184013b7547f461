package kube

// CheckFence returns ErrLeaseLost if the client would refuse a write. It is for writes that go elsewhere, such as a push.
func (c *Client) CheckFence() error {
	lease := c.connection.fence.lease.Load()
	if lease == nil {
		return nil
	}
	return lease.Check()
}
