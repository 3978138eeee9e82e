package api

// OpChunks is for package blob alone, and is answered by NATS itself.
const OpChunks = "chunks"

// ChunksSubject is where a tenant asks for the raw chunks of one of its objects.
func ChunksSubject(tenant string) string { return Prefix + tenant + "." + OpChunks }
