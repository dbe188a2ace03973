// Starts the report's map, if it has one.
if (find(".map")) MapView.open(find(".map"));
