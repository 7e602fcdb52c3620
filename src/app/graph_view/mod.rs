//! The graph as the user explores it: canvas, minimap, breadcrumb, outline and search.
