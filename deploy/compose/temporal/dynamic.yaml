# Temporal's defaults suit a large cluster. These cut the latency of a single server.
history.transferProcessorMaxPollRPS: [{value: 2000}]
history.timerProcessorMaxPollRPS: [{value: 2000}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
# The services start as soon as the search attributes are made.
system.forceSearchAttributesCacheRefreshOnRead: [{value: true}]
